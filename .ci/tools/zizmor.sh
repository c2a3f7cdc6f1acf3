#!/usr/bin/env bash
# Installs zizmor under the folder $1.
set -euo pipefail
[[ -x $1/zizmor/bin/zizmor ]] || micromamba create --quiet --yes --prefix "$1/zizmor" --channel conda-forge zizmor

#!/usr/bin/env bash
# Installs act under the folder $1.
set -euo pipefail
[[ -x $1/act/bin/act ]] || micromamba create --quiet --yes --prefix "$1/act" --channel conda-forge act

#!/usr/bin/env bash
# Installs actionlint under the folder $1.
set -euo pipefail
[[ -x $1/actionlint/bin/actionlint ]] || micromamba create --quiet --yes --prefix "$1/actionlint" --channel conda-forge actionlint

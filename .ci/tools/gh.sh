#!/usr/bin/env bash
# Installs gh under the folder $1.
set -euo pipefail
[[ -x $1/gh/bin/gh ]] || micromamba create --quiet --yes --prefix "$1/gh" --channel conda-forge gh

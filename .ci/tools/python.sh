#!/usr/bin/env bash
# Installs Python 3.13, which checks certificates strictly, under the folder $1.
set -euo pipefail
[[ -x $1/python/bin/python3.13 ]] || micromamba create --quiet --yes --prefix "$1/python" --channel conda-forge python=3.13

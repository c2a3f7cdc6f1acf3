#!/usr/bin/env bash
# Installs Node.js and npm under the folder $1.
set -euo pipefail
[[ -x $1/node/bin/npm ]] || micromamba create --quiet --yes --prefix "$1/node" --channel conda-forge nodejs=24

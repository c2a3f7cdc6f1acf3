#!/usr/bin/env bash
# Installs cosign under the folder $1.
set -euo pipefail
[[ -x $1/cosign/bin/cosign ]] || micromamba create --quiet --yes --prefix "$1/cosign" --channel conda-forge cosign

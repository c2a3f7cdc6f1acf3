#!/usr/bin/env bash
# Installs a Python with what the loopback Sigstore needs under the folder $1.
set -euo pipefail
[[ -x $1/cryptography/bin/openssl && -x $1/cryptography/bin/python ]] ||
  micromamba create --quiet --yes --prefix "$1/cryptography" --channel conda-forge python cryptography openssl

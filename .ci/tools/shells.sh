#!/usr/bin/env bash
# Installs zsh and fish under the folder $1.
set -euo pipefail
[[ -x $1/shells/bin/zsh && -x $1/shells/bin/fish ]] ||
  micromamba create --quiet --yes --prefix "$1/shells" --channel conda-forge zsh fish

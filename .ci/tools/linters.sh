#!/usr/bin/env bash
# Installs the linters for scripts under the folder $1.
set -euo pipefail
[[ -x $1/linters/bin/shellcheck && -x $1/linters/bin/ruff && -x $1/linters/bin/mypy ]] ||
  micromamba create --quiet --yes --prefix "$1/linters" --channel conda-forge shellcheck ruff mypy numpy

#!/usr/bin/env bash
# Installs the Agent Skills specification's validator under the folder $1.
set -euo pipefail
[[ -x $1/agentskills/bin/agentskills ]] || {
  micromamba create --quiet --yes --prefix "$1/agentskills" --channel conda-forge python=3.13 pip
  "$1/agentskills/bin/pip" install --quiet --root-user-action ignore skills-ref
}

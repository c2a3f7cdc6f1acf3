#!/usr/bin/env bash
# Installs CopilotKit's mock of both model protocols under the folder $1.
set -euo pipefail
[[ -x $1/llmock/node_modules/.bin/llmock ]] ||
  npm install --prefix "$1/llmock" --no-audit --no-fund --ignore-scripts @copilotkit/aimock@1.44.0

#!/usr/bin/env bash
# Installs Anthropic's Claude Code CLI under the folder $1.
set -euo pipefail
[[ -x $1/claude-code/node_modules/.bin/claude ]] ||
  npm install --prefix "$1/claude-code" --no-audit --no-fund @anthropic-ai/claude-code@2.1.358

#!/usr/bin/env bash
# Installs a Python with the official MCP SDK, and pip, under the folder $1.
set -euo pipefail
[[ -x $1/mcp/bin/python ]] || micromamba create --quiet --yes --prefix "$1/mcp" --channel conda-forge python=3.13 pip
[[ -x $1/mcp/bin/mcp ]] || "$1/mcp/bin/python" -m pip install --quiet mcp==2.4.1

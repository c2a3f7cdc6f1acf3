#!/usr/bin/env bash
# Installs a Python with OpenTelemetry's own protobuf types under the folder $1.
set -euo pipefail
python=$1/opentelemetry/bin/python
"$python" -c 'import opentelemetry.proto' 2>/dev/null && exit
"$(dirname "$0")/python.sh" "$1"
"$1/python/bin/python3.13" -m venv "$1/opentelemetry"
"$python" -m pip install --quiet opentelemetry-proto

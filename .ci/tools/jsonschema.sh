#!/usr/bin/env bash
# Installs a Python with a JSON Schema validator under the folder $1.
set -euo pipefail
[[ -x $1/jsonschema/bin/python ]] || micromamba create --quiet --yes --prefix "$1/jsonschema" --channel conda-forge python=3.13 pip
[[ -x $1/jsonschema/bin/jsonschema ]] || "$1/jsonschema/bin/python" -m pip install --quiet jsonschema==4.26.0

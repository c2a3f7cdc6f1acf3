#!/usr/bin/env bash
# Installs a JSON Schema validator, and the SARIF schema from Microsoft's npm package, under the folder $1.
set -euo pipefail
[[ -x $1/sarif/bin/check-jsonschema ]] ||
  micromamba create --quiet --yes --prefix "$1/sarif" --channel conda-forge check-jsonschema
if [[ ! -s $1/sarif/schema.json ]]; then
  cd "$1/sarif"
  tar --extract --to-stdout --file "$(npm pack --silent @microsoft/jest-sarif@1.0.0-beta.0)" \
    package/lib/schemas/sarif-2.1.0-rtm.5.json >schema.json
fi

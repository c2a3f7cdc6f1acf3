"""Reads {schema, documents} from stdin, and prints each document's first error, or null."""

import json
import sys

from jsonschema import validators

given = json.load(sys.stdin)
validator = validators.validator_for(given["schema"], default=None)
validator.check_schema(given["schema"])
errors = (next(validator(given["schema"]).iter_errors(document), None) for document in given["documents"])
json.dump([error and f"{error.json_path}: {error.message[:200]}" for error in errors], sys.stdout)

#!/usr/bin/python3
"""Checks that the API keeps all that a release described: api_test.py RELEASED_OPENAPI OPENAPI

The daemon, the CLI and the document all come from the same structs, so they would agree with each
other on a field that was renamed.
"""

import json
import sys
from pathlib import Path


def resolve(document, node):
    while "$ref" in node:
        keys, node = node["$ref"].split("/")[1:], document
        for key in keys:
            node = node[key]
    return node


def describe_schema(document, schema, name):
    """One line for each field's type and for each of its listed values."""
    schema = resolve(document, schema)
    types = schema.get("type", [])
    for kind in [types] if isinstance(types, str) else types:
        yield f"{name}: {kind}"
    for value in schema.get("x-extensible-enum", []):
        yield f"{name} = {value}"
    for part in schema.get("allOf", []):
        yield from describe_schema(document, part, name)
    for field, inner in schema.get("properties", {}).items():
        yield from describe_schema(document, inner, f"{name}.{field}")
    for key in "items", "additionalProperties":
        if isinstance(schema.get(key), dict):
            yield from describe_schema(document, schema[key], f"{name}[]")


def describe(document):
    for path, item in document["paths"].items():
        shared = item.pop("parameters", [])
        for method, operation in item.items():
            route = f"{method} {path}"
            yield f"{route} is {operation['operationId']}"
            yield from (f"{route} on {socket}" for socket in operation["tags"])
            for parameter in shared + operation.get("parameters", []):
                parameter = resolve(document, parameter)
                yield f"{route} {parameter['in']} {parameter['name']}"
            messages = {"request": operation.get("requestBody", {}), **operation["responses"]}
            for role, message in messages.items():
                for media, content in resolve(document, message).get("content", {}).items():
                    yield from describe_schema(document, content["schema"],
                                               f"{route} {role} {media}")


if __name__ == "__main__":
    released, current = (set(describe(json.loads(Path(name).read_text()))) for name in sys.argv[1:])
    assert "post /v1/tokens/delegate request application/json.token: string" in released
    sys.exit("\n".join(f"gone: {line}" for line in sorted(released - current)) or 0)

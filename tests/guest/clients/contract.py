"""An OpenAPI document, read strictly: a field or a value that it does not name is a fault."""
import json
import re

import jsonschema


class Contract:
    def __init__(self, document):
        self.document = document
        self.operations = {(method.upper(), path): operation
                           for path, item in document["paths"].items()
                           for method, operation in item.items()}
        self.unseen = set()  # The documented fields that no reply has had yet.
        self.replies = {
            (route, status, media_type): self.strict(content["schema"], route[1], self.unseen)
            for route, operation in self.operations.items()
            for status, response in operation["responses"].items()
            for media_type, content in self.resolve(response)["content"].items()}

    def resolve(self, node):
        if "$ref" not in node:
            return node
        target = self.document
        for key in node["$ref"].split("/")[1:]:
            target = target[key]
        return target

    def strict(self, node, name, fields):
        """A copy with no reference left. Adds the names of its fields to `fields`."""
        name = node.get("$ref", name).removeprefix("#/components/schemas/")
        schema = dict(self.resolve(node))
        if "x-extensible-enum" in schema:
            schema["enum"] = schema["x-extensible-enum"] + [None]  # The type decides on null.
        if "object" in schema["type"]:
            schema.setdefault("additionalProperties", False)
            schema["properties"] = {
                key: {**self.strict(value, f"{name}.{key}", fields), "title": f"{name}.{key}"}
                for key, value in schema.get("properties", {}).items()}
            fields.update(value["title"] for value in schema["properties"].values())
        for key in ("items", "additionalProperties"):
            if isinstance(schema.get(key), dict):
                schema[key] = self.strict(schema[key], name, fields)
        return schema

    def route_of(self, method, target):
        for route in self.operations:
            pattern = re.sub(r"\{\w+\}", "[^/]+", route[1])
            if route[0] == method and re.fullmatch(pattern, target.partition("?")[0]):
                return route
        return None

    def body_of(self, route):
        body = self.operations[route].get("requestBody")
        return body and self.strict(body["content"]["application/json"]["schema"], "", set())

    def fields_of(self, route):
        """The names that a request can have, in its body or its query."""
        parameters = map(self.resolve, self.operations[route].get("parameters", []))
        return ([parameter["name"] for parameter in parameters if parameter["in"] == "query"]
                + list((self.body_of(route) or {}).get("properties", {})))

    def check_request(self, route, body):
        if schema := self.body_of(route):
            jsonschema.Draft202012Validator(schema).validate(body)

    def check_reply(self, route, status, media_type, text):
        """Gives the reply's value."""
        key = (route, "200" if status == 200 else "default", media_type)
        assert key in self.replies, f"undocumented: {key}"
        value = json.loads(text) if media_type.endswith("json") else text
        jsonschema.Draft202012Validator(self.replies[key]).validate(value)
        self.note(self.replies[key], value)
        return value

    def note(self, schema, value):
        if isinstance(value, list):
            for item in value:
                self.note(schema["items"], item)
        elif isinstance(value, dict):
            for key, field in schema["properties"].items():
                if key in value:
                    self.unseen.discard(field["title"])
                    self.note(field, value[key])

"""The contract as JSON Schema. `tailrace factory schema` prints it."""

from msgspec import json

from tailrace.factory.contract.envelope import SCHEMA_VERSION, AnyMessage
from tailrace.factory.contract.latest import Latest
from tailrace.factory.contract.states import Image


def json_schema() -> str:
    """Return the schema of a message. Its definitions also hold LATEST and the states."""
    types = AnyMessage, Latest, Image
    [message, *_], definitions = json.schema_components(types, ref_template="#/$defs/{name}")
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"Factory message {SCHEMA_VERSION}",
        "anyOf": message["anyOf"],
        "$defs": definitions,
    }
    return json.format(json.encode(schema), indent=2).decode() + "\n"

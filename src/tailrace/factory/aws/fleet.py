"""A function's settings. A large fleet's lists of factories do not fit in its environment."""

import os
from functools import cache

from msgspec import json

from tailrace import StorageError
from tailrace.factory.aws.stores import function_stores
from tailrace.factory.settings import Settings, load_settings

_LISTS_KEY = "SETTINGS", "FACTORY_LISTS"  # deploy/terraform/fleet.tf writes this item.


def function_settings() -> Settings:
    if digest := os.environ.get("FACTORY_LISTS_DIGEST"):
        return load_settings(environment={**os.environ, **_stored_lists(digest)})
    return load_settings()


@cache
def _stored_lists(digest: str) -> dict[str, str]:
    """Return the lists as the variables that they stand in for."""
    if (item := function_stores().table.get(*_LISTS_KEY)) is None:
        raise StorageError("The table has no lists of factories.", fix="Run terraform apply.")
    lists = json.decode(item.body)
    return {name.upper(): lists[name] for name in ("factory_ids", "allowed_factory_ids")}

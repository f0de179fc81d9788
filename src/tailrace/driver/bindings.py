"""`[TOPIC=]LOCATION` arguments, which tie a script's topics to the world outside."""

import os
import re
from collections.abc import Sequence

from tailrace.connectors.locations import shown
from tailrace.dataflow.processing_log import PROCESSING_LOG
from tailrace.model.errors import UsageError, suggest
from tailrace.model.sources import Source
from tailrace.plan.catalog import Catalog

_NAMED = re.compile(r"([\w.@-]+)=(.*)", re.DOTALL)


def split_binding(catalog: Catalog, binding: str) -> tuple[Source | None, str]:
    """Return the first source on the topic that a binding names, if any, and its location."""
    named = _NAMED.fullmatch(binding)
    if named is None:
        return None, binding
    name, location = named.groups()
    sources = catalog.sources.values()
    for wanted, spelling in ((name, str), (name.upper(), str.upper)):
        for attribute in ("topic", "name"):
            found = {
                s.topic: s for s in reversed(sources) if spelling(getattr(s, attribute)) == wanted
            }
            if len(found) > 1:
                cause = f"{name} could be any of the topics {', '.join(found)}."
                raise UsageError(cause, fix="Write it in the topic's own letter case.")
            if found and not location:
                raise UsageError(
                    f"Nothing follows {name}=.", fix="Give a file, or - for a standard stream."
                )
            if found:
                return found.popitem()[1], location
    if os.path.exists(binding):
        return None, binding
    topics = dict.fromkeys(source.topic for source in sources)
    raise UsageError(f"The script has no topic {name}.", fix=suggest(name, topics, "topics"))


def input_bindings(catalog: Catalog, bindings: Sequence[str]) -> list[tuple[str, str]]:
    sources = [input_binding(catalog, binding) for binding in bindings]
    if [location for _, location in sources].count("-") > 1:
        raise UsageError("Standard input can be read only once.")
    return sources


def input_binding(catalog: Catalog, binding: str) -> tuple[str, str]:
    """Return an input's topic, which may be left out where only one is not made by a query."""
    source, location = split_binding(catalog, binding)
    if source is not None:
        return source.topic, location
    made = {
        each.topic
        for each in catalog.sources.values()
        if each.derived or each.name == PROCESSING_LOG
    }
    topics = [
        t for t in dict.fromkeys(each.topic for each in catalog.sources.values()) if t not in made
    ]
    name = shown(location)
    if not topics:
        raise UsageError(f"The script has no stream or table to read {name} into.")
    if len(topics) > 1:
        fix = f"Write --input {topics[0]}={name}. The topics are {', '.join(topics)}."
        raise UsageError(f"It is not clear which topic {name} is for.", fix=fix)
    return topics[0], location

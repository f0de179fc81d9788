"""Reads `[TOPIC=]LOCATION` arguments, which tie a script's topics to the world outside."""

import os
import re
from collections.abc import Sequence

from msgspec import Struct, field

from tailrace.connectors.protocols import Input
from tailrace.connectors.registry import Registry, shown
from tailrace.dataflow.processing_log import PROCESSING_LOG
from tailrace.engine.scripts.runner import LastQuery
from tailrace.model.errors import AnalysisError, UsageError, suggest
from tailrace.model.sources import Source
from tailrace.plan.actions import PullQuery
from tailrace.plan.builders import ONE_ROW, select_all
from tailrace.plan.catalog import Catalog
from tailrace.plan.steps import Query, scans

_NAMED = re.compile(r"([\w.@-]+)=(.*)", re.DOTALL)


class Arguments(Struct):
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    format: str | None = None
    protected: Sequence[str] = ()  # Files that no output may be, such as the scripts.
    connectors: Registry = field(default_factory=Registry)
    follows: bool = False  # Whether inputs are read on as they change. A server's always are.


def output_of(catalog: Catalog, binding: str, last: LastQuery) -> tuple[Query | PullQuery, str]:
    source, location = _split(catalog, binding)
    what = source.name if source else last
    if isinstance(what, str):
        what = select_all(catalog.sources[what]) if what in catalog.sources else None
    if what is None:
        raise UsageError(f"The script has no query to write to {shown(location)}.")
    query = what.query if isinstance(what, PullQuery) else what
    for scan in scans(query.root):
        if scan.source.name not in catalog.sources and scan.source is not ONE_ROW:
            cause = f"{scan.source.name} is dropped before this query runs."
            raise AnalysisError(cause, span=query.span)
    return what, location


def _split(catalog: Catalog, binding: str) -> tuple[Source | None, str]:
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


def input_of(catalog: Catalog, binding: str) -> Input:
    """The topic may be left out where only one is not made by a query."""
    source, location = _split(catalog, binding)
    if source is not None:
        if cause := catalog.why_closed(source):
            raise UsageError(cause)
        catalog.expect_rows(source)
        return Input(source.topic, location)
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
    return Input(topics[0], location)

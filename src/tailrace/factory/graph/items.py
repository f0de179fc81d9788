"""A bucket's sections as a graph item and as an object, and how a rewrite meets what is there."""

from collections.abc import Mapping
from typing import Any

from msgspec import json

from tailrace.factory.contract.readings import USAGES
from tailrace.factory.contract.times import format_time
from tailrace.factory.graph.sections import Section
from tailrace.factory.stores.interfaces import Item
from tailrace.factory.stores.layout import HISTORY, graph_prefix

SCHEMA_VERSION = "graph-5m-v0.1.0"

# Sections that come from the same observations, under the one that counts them.
_GROUPS = {"quality": ("sensor", "ai_detection", "quality"), "infra": ("infra",), "risk": ("risk",)}


def graph_attributes(
    sections: Section, earlier: Section | None, bucket_minutes: int, wall_ms: int
) -> Section:
    """Return an item's attributes, keeping any section that `earlier` made of more observations.

    So a bucket never gets poorer, whether its inputs have expired or a slower run read them sooner.
    If nothing is new, the result equals `earlier`.
    """
    now = format_time(wall_ms - wall_ms % 1000)
    attributes = {
        "item_type": graph_prefix(bucket_minutes).removesuffix("#"),
        "schema_version": SCHEMA_VERSION,
        "bucket_minutes": bucket_minutes,
        **sections,
        "quality": sections["quality"] | _sources(sections),
        "created_at": now,
        "updated_at": now,
    }
    if earlier is None:
        return attributes
    for name, group in _GROUPS.items():
        if _observations(earlier, name) > _observations(attributes, name):
            attributes |= {each: earlier[each] for each in group}
    attributes["created_at"] = earlier["created_at"]
    is_same = attributes | {"updated_at": earlier["updated_at"]} == earlier
    return earlier if is_same else attributes


def graph_object(item: Item) -> bytes:
    return json.encode({"dynamodb_pk": item.pk, "dynamodb_sk": item.sk} | json.decode(item.body))


def from_graph_object(body: bytes) -> Section:
    return {name: it for name, it in json.decode(body).items() if not name.startswith("dynamodb_")}


def _sources(sections: Section) -> Section:
    return {
        "source_dataset": "DynamoDB HISTORY#STATE",
        "infra_values_from_snapshot": True,
        "source_window_start_sk": HISTORY + sections["bucket_start"],
        "source_window_end_sk": HISTORY + sections["bucket_end"],
    }


def _observations(attributes: Section, name: str) -> int:
    if name == "risk":
        return _count(attributes["risk"])
    if name == "infra":
        return _count({it: attributes["infra"][it] for it in USAGES if it in attributes["infra"]})
    return _count(attributes["sensor"]) + _count(attributes["ai_detection"]["by_type"])


def _count(summaries: Mapping[str, Any]) -> int:
    return sum(summary["count"] for summary in summaries.values())

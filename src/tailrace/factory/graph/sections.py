"""A bucket's rows from `rollup.sql`, nested and rounded as the graph item holds them."""

from collections.abc import Iterable, Mapping
from typing import Any

from tailrace.factory.contract.fields import DECIMALS
from tailrace.factory.contract.readings import USAGES
from tailrace.factory.contract.times import format_time

TABLES = ("sensor", "risk", "infra", "infra_nodes", "ai_by_type", "ai_detection", "quality")

Row = Mapping[str, Any]
Tables = Mapping[str, list[Row]]
Section = dict[str, Any]

_UNITS = {
    "temperature_celsius": "celsius",
    "humidity_percent": "percent",
    "pressure_hpa": "hPa",
    "score": "score",
    **dict.fromkeys(USAGES, "percent"),
}
_SCORES = ("COUNT", "MIN", "MAX", "MAX_AT", "MEAN", "LAST", "LAST_AT")
_ABOVE = ("ABOVE_THRESHOLD_COUNT", "ABOVE_THRESHOLD_RATIO", "FIRST_ABOVE_THRESHOLD_AT")
_NO_DETECTION = {
    "MAX_SCORE": None,
    "MAX_SCORE_TYPE": None,
    "MAX_SCORE_AT": None,
    "ABOVE_THRESHOLD_COUNT": 0,
}


def nest(tables: Tables) -> Section:
    [bucket] = tables["quality"]
    nodes = [_node(row) for row in tables["infra_nodes"]]  # They come in key order: by id.
    return {
        "factory_id": bucket["FACTORY_ID"],
        "bucket_start": format_time(bucket["WINDOWSTART"]),
        "bucket_end": format_time(bucket["WINDOWEND"] - 1),
        "sensor": _summaries(*tables["sensor"]),
        "risk": _summaries(*tables["risk"]),
        "infra": _summaries(*tables["infra"]) | ({"nodes": nodes} if nodes else {}),
        "ai_detection": _ai_detection(tables, bucket["AI_THRESHOLD"]),
        "quality": _quality(bucket["QUALITY"], bucket["SENSOR_QUALITY"]),
    }


def _quality(overall: Row, sensor: Row) -> Section:
    """A bucket is complete only if its sensor readings are."""
    own = {"sensor_count": sensor["SOURCE_COUNT"], "is_partial": sensor["IS_PARTIAL"]}
    return _written(overall) | own


def _summaries(*rows: Row) -> Section:
    return {
        metric: {"unit": unit, **_written(summary)}
        for row in rows
        for metric, unit in _UNITS.items()
        if (summary := row.get(metric.upper()))
    }


def _node(row: Row) -> Section:
    return _written(row, ["NODE_ID", "ROLE"] if row["ROLE"] else ["NODE_ID"]) | _summaries(row)


def _ai_detection(tables: Tables, threshold: float) -> Section:
    [overall] = tables["ai_detection"] or [_NO_DETECTION]
    by_type = {
        row["SCORE_TYPE"]: {
            **_written(row["SCORES"], _SCORES),
            "threshold": threshold,
            **_written(row, _ABOVE),
        }
        for row in tables["ai_by_type"]
    }
    return {"threshold": threshold, **_written(overall, _NO_DETECTION), "by_type": by_type}


def _written(row: Row, names: Iterable[str] = ()) -> Section:
    """Return these columns, or all, under lower-case names, with times as text."""
    return {name.lower(): _value(name, row[name]) for name in names or row}


def _value(name: str, value: Any) -> Any:
    if name.endswith("_AT") and value is not None:
        return format_time(value)
    return round(value, DECIMALS) if isinstance(value, float) else value

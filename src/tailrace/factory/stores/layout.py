"""Every key of the table and of the bucket. Times in keys are `{ts.ms}`, so they sort as text."""

import re
from functools import lru_cache

from tailrace.factory.contract.times import format_ms, format_time

# In a factory's partition. Aegis-Pi's dashboard reads the first three.
LATEST = "LATEST"
HISTORY = "HISTORY#STATE#"  # + updated_at
OBSERVATION = "OBSERVATION#"  # + its time + "#" + its id
CLOCK = "CLOCK#"  # + node_id

# Partitions of the whole fleet, each with the prefix of its sort keys.
FACTORIES, FACTORY = "FACTORIES", "FACTORY#"  # + factory_id
PENDING, BUCKET = "PENDING", "BUCKET#"  # + bucket_start + "#" + factory_id
ALERT_LOG, UNSENT_ALERTS, RAISED = "ALERT_LOG", "UNSENT_ALERTS", "RAISED#"  # + time + "#" + ...

REFUSED = "refused"
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


def factory_pk(factory_id: str) -> str:
    return FACTORY + factory_id


def graph_prefix(bucket_minutes: int) -> str:
    return f"GRAPH#{bucket_minutes}M#"


def graph_sk(bucket_minutes: int, start_ms: int) -> str:
    return graph_prefix(bucket_minutes) + format_time(start_ms)  # Never has a fraction.


def clock_key(factory_id: str, node_id: str) -> str:
    return f"clocks/{factory_id}/{node_id}.json"


def cooldown_pk(factory_id: str) -> str:
    return f"ALERT#{factory_id}"


def alert_log_pk(factory_id: str | None) -> str:
    return ALERT_LOG if factory_id is None else f"{ALERT_LOG}#{factory_id}"


def day_folder(time_ms: int) -> str:
    return _hour_folder(time_ms // HOUR_MS)[: -len("/hh=00")]


def hour_folder(time_ms: int) -> str:
    return _hour_folder(time_ms // HOUR_MS)


def raw_key(factory_id: str, source_type: str, arrival_ms: int, message_id: str) -> str:
    return f"raw/{factory_id}/{source_type}/{day_folder(arrival_ms)}/{message_id}.json"


def processed_folder(factory_id: str, dataset: str, time_ms: int) -> str:
    return f"processed/{factory_id}/{dataset}/{_hour_folder(time_ms // HOUR_MS)}/"


def snapshot_key(factory_id: str, updated_ms: int) -> str:
    folder = processed_folder(factory_id, "state_snapshot", updated_ms)
    return f"{folder}{format_ms(updated_ms)}.json"


def image_key(factory_id: str, source_ms: int, filename: str) -> str:
    return f"image_snapshot/factory_id={factory_id}/{hour_folder(source_ms)}/{filename}"


def graph_day_folder(prefix: str, factory_id: str, bucket_minutes: int, time_ms: int) -> str:
    return f"{prefix}/{factory_id}/metrics_{bucket_minutes}m/{day_folder(time_ms)}/"


def graph_key(prefix: str, factory_id: str, bucket_minutes: int, start_ms: int) -> str:
    folder = graph_day_folder(prefix, factory_id, bucket_minutes, start_ms)
    return f"{folder}hh={start_ms // HOUR_MS % 24:02}/mm={start_ms // 60_000 % 60:02}.json"


def factory_folders(graph_prefix: str, factory_id: str) -> list[str]:
    folders = [f"{top}/{factory_id}/" for top in ("raw", "processed", graph_prefix)]
    return [*folders, f"image_snapshot/factory_id={factory_id}/"]


def day_in(key: str) -> str | None:
    """Return the part of a key that `day_folder` has made. Such parts sort by time."""
    days = re.findall(r"/(yyyy=\d{4}/mm=\d\d/dd=\d\d)/", key)
    return str(days[-1]) if days else None


def refused_key(received_ms: int, digest: str) -> str:
    return f"{REFUSED}/{hour_folder(received_ms)}/{format_ms(received_ms)}-{digest}.json"


@lru_cache(maxsize=1024)
def _hour_folder(hour: int) -> str:
    text = format_time(hour * HOUR_MS)
    return f"yyyy={text[:4]}/mm={text[5:7]}/dd={text[8:10]}/hh={text[11:13]}"

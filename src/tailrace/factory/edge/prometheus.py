"""Nodes' CPU, memory and disk use, from node-exporter's metrics."""

from math import isfinite
from urllib.parse import urlencode

from msgspec import Struct

from tailrace.factory.web import decode, request

_ROOT = '{mountpoint="/"}'
_FREE_SHARES = (
    'avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[2m]))',
    "node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes",
    f"node_filesystem_avail_bytes{_ROOT} / node_filesystem_size_bytes{_ROOT}",
)


class _Sample(Struct):
    metric: dict[str, str]
    value: tuple[float, str]


class _Data(Struct):
    result: list[_Sample]


class _Answer(Struct):
    data: _Data


class Prometheus(Struct, frozen=True):
    url: str
    timeout_seconds: float

    def usages(self) -> dict[str, list[float | None]]:
        """Return the three percentages by host name."""
        hosts = {
            sample.metric.get("instance"): sample.metric.get("nodename", "")
            for sample in self._query("node_uname_info")
        }
        usages: dict[str, list[float | None]] = {host: [None] * 3 for host in hosts.values()}
        for place, free_share in enumerate(_FREE_SHARES):
            for sample in self._query(free_share):
                if host := hosts.get(sample.metric.get("instance")):
                    usages[host][place] = _used_percent(sample.value[1])
        return usages

    def _query(self, query: str) -> list[_Sample]:
        url = f"{self.url}/api/v1/query?{urlencode({'query': query})}"
        return decode(request("GET", url, self.timeout_seconds), _Answer, "Prometheus").data.result


def _used_percent(free_share: str) -> float | None:
    try:
        percent = 100 * (1 - float(free_share))
    except ValueError:
        return None
    return round(min(max(percent, 0.0), 100.0), 2) if isfinite(percent) else None

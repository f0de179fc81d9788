"""Each signal's latest value, and whether that can be taken for the present one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from tailrace.charting import GAP_PERIODS, Key, PullReader, any_of

KEY = "DEVICE", "SIGNAL"
LATEST_SQL = "SELECT DEVICE, SIGNAL, VALUE, TEXT, AT, TIMED_BY, PERIOD_MS FROM SIGNALS_LATEST"

_LEAST_SILENCE_MS = 10_000  # A quick signal's values may come in batches.
_OLD_AFTER_MS = 3_600_000
_DEVICES_PER_QUERY = 8  # The engine looks up every named signal for every named device.
_DIGITS = re.compile(r"([0-9]{1,18})")
_OPPOSITES = {"true": "false", "on": "off", "online": "offline"}
_OPPOSITES |= {off: on for on, off in _OPPOSITES.items()}

State = Literal["live", "silent", "offline", "old"]


class Latest(Struct, gc=False):
    """A row of `signals_latest`."""

    device: str
    signal: str
    value: float | None
    text: str | None
    at_ms: int
    timed_by: str | None
    period_ms: float | None

    @property
    def key(self) -> Key:
        return self.device, self.signal

    @property
    def is_boolean(self) -> bool:
        return self.text is not None and self.value is not None

    @property
    def is_text(self) -> bool:
        return self.value is None

    def is_silent(self, now_ms: int) -> bool:
        if self.period_ms is None:
            return False
        return now_ms - self.at_ms > max(GAP_PERIODS * self.period_ms, _LEAST_SILENCE_MS)

    def word_for(self, value: float) -> str:
        """Return a boolean's text for a value. Rollups keep only the 1 or 0."""
        text = self.text or ""
        if value == self.value:
            return text
        word = _OPPOSITES.get(text.lower(), f"{value:g}")
        return word.upper() if text.isupper() else word.title() if text.istitle() else word


class Presence(Struct, gc=False):
    """What all the signals of a device say about it."""

    state: State
    newest_ms: int


class Status(Struct, gc=False):
    """A signal as the pages show it."""

    latest: Latest
    state: State
    until_ms: int  # If the signal has no rhythm, its last value is known to hold until then.


def presence_of(signals: Sequence[Latest], now_ms: int) -> Presence:
    """A device is silent if it had a rhythm and sends nothing. With none it can only be old."""
    newest_ms = max(it.at_ms for it in signals)
    periods = [it.period_ms for it in signals if it.period_ms is not None]
    state: State = "live"
    if any(it.signal == "online" and it.value == 0 and it.at_ms >= newest_ms for it in signals):
        state = "offline"
    elif not periods:
        state = "old" if now_ms - newest_ms > _OLD_AFTER_MS else "live"
    elif now_ms - newest_ms > max(GAP_PERIODS * min(periods), _LEAST_SILENCE_MS):
        is_any_due = any(it.period_ms and not it.is_silent(now_ms) for it in signals)
        state = "live" if is_any_due else "silent"
    return Presence(state, newest_ms)


def presences_of(devices: Mapping[str, Sequence[Latest]], now_ms: int) -> dict[str, Presence]:
    """A last will also speaks for the topics below its device, unless they have sent since.

    For example, Tasmota's will is that of `tele/plug`, and its readings are on `tele/plug/SENSOR`.
    """
    presences = {name: presence_of(own, now_ms) for name, own in devices.items()}
    wills = {name: it.newest_ms for name, it in presences.items() if it.state == "offline"}
    for name, presence in presences.items() if wills else ():
        above = name
        while above := above.rpartition("/")[0]:
            if wills.get(above, -1) >= presence.newest_ms:
                presence.state = "offline"
    return presences


def status_of(latest: Latest, presence: Presence, now_ms: int) -> Status:
    """`presence` may be older than `latest`, and then a newer value shows the device to be back."""
    state = presence.state if latest.at_ms <= presence.newest_ms else "live"
    is_gone = state in ("offline", "silent") and latest.signal != "online"
    if state != "offline" and latest.is_silent(now_ms):
        state = "silent"
    return Status(latest, state, presence.newest_ms if is_gone else now_ms)


def in_natural_order(name: str) -> list[str | int]:
    """A sort key by which "press 2" comes before "press 10"."""
    return [int(it) if i % 2 else it for i, it in enumerate(_DIGITS.split(name.casefold()))]


def in_queries(keys: Iterable[Key]) -> list[list[Key]]:
    by_device: dict[str, list[Key]] = {}
    for key in keys:
        by_device.setdefault(key[0], []).append(key)
    groups = list(by_device.values())
    starts = range(0, len(groups), _DEVICES_PER_QUERY)
    return [[key for own in groups[at : at + _DEVICES_PER_QUERY] for key in own] for at in starts]


async def look_up(reader: PullReader, keys: Iterable[Key]) -> dict[Key, Latest]:
    found: dict[Key, Latest] = {}
    for some in in_queries(keys):
        for row in await reader.rows(f"{LATEST_SQL} WHERE {any_of(KEY, some)}"):
            found[row[0], row[1]] = Latest(*row)
    return found

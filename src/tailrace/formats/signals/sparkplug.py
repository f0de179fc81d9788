"""Sparkplug B: `spBv1.0/GROUP/TYPE/NODE[/DEVICE]`.

A birth gives each metric's name, datatype and alias, and later data may give only the alias. So
births are remembered, and are committed together with the rows. A node's death is also the death
of its devices. Births and deaths are timed by arrival, as a last will is written in advance.
"""

from collections.abc import Iterator
from typing import Any

from tailrace.formats.signals import sparkplug_wire as wire
from tailrace.formats.signals.clocks import NO_CLOCK, Clocks
from tailrace.formats.signals.devices import DevicePattern
from tailrace.formats.signals.readings import MOST_DEPTH, MOST_NAME_LENGTH, Readings
from tailrace.formats.unpacking import NoReading, Unpacker

_KINDS = {level + kind for level in "ND" for kind in ("BIRTH", "DATA", "DEATH")}
_SESSION = "bdSeq"  # The metric that pairs a node's death with its birth.
_CONTROLS = ("Node Control/", "Device Control/")
# A metric, and the name of the template instance that it is in.
_Member = tuple[wire.Fields, str]


class Sparkplug:
    def __init__(
        self, owner: Unpacker, readings: Readings, clocks: Clocks, pattern: DevicePattern | None
    ) -> None:
        self._owner, self._readings, self._clocks, self._pattern = owner, readings, clocks, pattern

    def add(self, topic: str, payload: bytes, now_ms: int | None) -> None:
        levels = topic.split("/")
        kind = levels[2] if len(levels) > 3 else ""
        if kind not in _KINDS or len(levels) != (4 if kind[0] == "N" else 5):
            raise ValueError("It is not a Sparkplug birth, death, data message or command.")
        node, name = f"{levels[1]}/{levels[3]}", "/".join([levels[1], *levels[3:]])
        message = wire.read_message(payload, (wire.METRICS,))
        try:
            if (nodes := self._owner.nodes) and kind != "NDEATH":
                nodes.note(node, message.get(wire.SEQUENCE), is_birth=kind == "NBIRTH")
            if kind.endswith("DEATH"):
                self._add_death(node, name, message)
                return
            if kind.endswith("BIRTH"):
                self._learn(node, name, message)
                self._readings.add_online(self._named(name)[0], True, NO_CLOCK)
            self._add_metrics(node, name, message, now_ms)
        except (TypeError, AttributeError, UnicodeError):
            raise ValueError("It is not a Sparkplug B payload: a field has another type.") from None

    def _named(self, name: str) -> tuple[str, str]:
        """A pattern's levels are those of `group/node/device`."""
        return (self._pattern and self._pattern.name(name.split("/"), {})) or (name, "")

    def _learn(self, node: str, name: str, message: wire.Fields) -> None:
        """A node's birth begins a new session, in which its devices may have other aliases."""
        owner, names, datatypes = self._owner, {}, {}
        for metric, prefix in _members(message, {}):
            if wire.NAME in metric:
                signal = prefix + metric[wire.NAME].decode(errors="replace")
                datatypes[signal] = metric.get(wire.DATATYPE)
                if wire.ALIAS in metric:
                    names[metric[wire.ALIAS]] = signal
        session, devices = owner.recall("session", node) or (None, [])
        if name == node:
            for device in devices:
                owner.remember("birth", device, [{}, {}])
            session, devices = _session_of(message), []
        elif name not in devices:
            devices = [*devices, name]
        if owner.remember("birth", name, [names, datatypes]):
            owner.remember("session", node, [session, devices])

    def _add_death(self, node: str, name: str, message: wire.Fields) -> None:
        session, devices = (name == node and self._owner.recall("session", node)) or (None, [])
        if session is not None and _session_of(message) not in (session, None):
            raise NoReading(f"It is the death of an earlier session of {node}, by its bdSeq.")
        for each in (name, *devices):
            self._readings.add_online(self._named(each)[0], False, NO_CLOCK)

    def _add_metrics(self, node: str, name: str, message: wire.Fields, now_ms: int | None) -> None:
        birth: Any = self._owner.recall("birth", name) or ({}, {})
        names, datatypes = birth
        (device, start), readings = self._named(name), self._readings
        last_time: Any = None
        stamp = NO_CLOCK
        for metric, prefix in _members(message, names):
            signal = _name_of(metric, prefix, names)
            if signal is None:
                readings.faults.append(
                    f"Alias {metric.get(wire.ALIAS)} has no name, as no birth of {name} that "
                    "lists it was seen. Its node has to send its births again."
                )
                if self._owner.nodes:
                    self._owner.nodes.unknown.add(node)
            elif signal != _SESSION and not signal.startswith(_CONTROLS):
                time = metric.get(wire.METRIC_TIME) or message.get(wire.TIMESTAMP)
                if time != last_time:
                    last_time, stamp = time, self._clocks.stamp(name, time, now_ms)
                try:
                    value = wire.value_of(
                        metric, metric.get(wire.DATATYPE) or datatypes.get(signal)
                    )
                except ValueError as error:
                    readings.refuse(signal, str(error).rstrip("."))
                else:
                    readings.add(device, start + signal, value, stamp)


def _members(
    message: wire.Fields, names: dict[int, str], prefix: str = "", depth: int = 1
) -> Iterator[_Member]:
    """Yield a message's metrics, each followed by its members if it is a template's instance."""
    if depth > MOST_DEPTH or len(prefix) > MOST_NAME_LENGTH:
        raise ValueError("Its templates are nested too deeply, or their names are too long.")
    for data in message[wire.METRICS]:
        yield (metric := wire.read_metric(data)), prefix
        if wire.TEMPLATE in metric and (name := _name_of(metric, prefix, names)):
            template = wire.read_message(metric[wire.TEMPLATE], (wire.METRICS,))
            if not template.get(wire.IS_DEFINITION):
                yield from _members(template, names, f"{name}.", depth + 1)


def _name_of(metric: wire.Fields, prefix: str, names: dict[int, str]) -> str | None:
    name: bytes | None = metric.get(wire.NAME)
    return prefix + name.decode(errors="replace") if name else names.get(metric.get(wire.ALIAS, -1))


def _session_of(message: wire.Fields) -> Any:
    metrics = map(wire.read_message, message[wire.METRICS])
    own = next((each for each in metrics if each.get(wire.NAME) == _SESSION.encode()), {})
    return own.get(wire.LONG, own.get(wire.INT))

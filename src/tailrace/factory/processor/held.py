"""The readings that risk is reckoned from: each node's newest real value of each field.

A message that lacks a reading leaves the held one in place, so no data never improves the score.
The fields form two groups, sensor and AI. A node that has fallen silent in a group is left out of
it, as after a failover, unless its last reading there was a danger. It is still held, so that an
old message that is delivered again cannot pass for its last one. A node that went on sending
without the group has a dead sensor and was not replaced, so it is not left out.
"""

import re
from collections.abc import Iterable

from msgspec import UNSET, structs

from tailrace.factory.contract.latest import NEVER, Held, NodeReadings
from tailrace.factory.contract.readings import AI, SENSOR
from tailrace.factory.contract.states import FactoryState, Readings
from tailrace.factory.processor.risk import NO_READINGS, assess_readings, dangers
from tailrace.factory.settings import RiskSettings

SILENT_MS = 120_000  # A node is left out when it is further than this behind the group's newest.

_DEAD_SENSOR_MS = 60_000  # For how long a node must have gone on sending without a group.
_MOST_NODES = 64
_UNNAMED = "n/a"  # For a stored state whose message id names no node. No id has a slash.
_NODE_IN_ID = re.compile(r":factory_state:(.+):\d{4}-\d\d-\d\dT")


def of_message(state: FactoryState, time_ms: int) -> NodeReadings:
    values = state.readings()
    if None not in values:
        return NodeReadings(values, (time_ms,) * len(values), state.abnormal_sound)
    times_ms = tuple(NEVER if it is None else time_ms for it in values)
    has_scores = max(times_ms[AI]) != NEVER
    sound = state.abnormal_sound if has_scores else "none"
    return NodeReadings(values, times_ms, sound, time_ms if values == NO_READINGS else NEVER)


def of_stored_state(state: FactoryState, time_ms: int) -> Held:
    """Return what to hold for a LATEST that has only its last message, as older releases wrote."""
    named = None if state.message_id is UNSET else _NODE_IN_ID.search(state.message_id)
    sent = of_message(state, time_ms)
    nodes = {named[1] if named else _UNNAMED: sent} if max(sent.times_ms) != NEVER else {}
    return Held(nodes, time_ms)


def hold(held: Held, node_id: str, sent: NodeReadings, rules: RiskSettings) -> Held:
    """Return what is held after a message. It is the same object if the message had no news."""
    nodes = held.nodes
    if (
        (old := nodes.get(node_id))
        and None not in sent.values
        and sent.times_ms[0] > max(old.times_ms)
    ):
        return structs.replace(held, nodes={**nodes, node_id: sent})  # As is usual.
    if (time_ms := max(sent.times_ms)) == NEVER:
        if not old or sent.empty_ms <= _heard_ms(old):
            return held
        noted = structs.replace(old, empty_ms=sent.empty_ms)
        return structs.replace(held, nodes={**nodes, node_id: noted})
    if time_ms <= held.cleared_ms.get(node_id, NEVER):
        return held
    if not old:
        if _UNNAMED in nodes:
            nodes = {node_id if name == _UNNAMED else name: it for name, it in nodes.items()}
        elif time_ms < held.forgotten_ms - SILENT_MS:
            return held  # This node may have reported since, and been forgotten.
    if (old := nodes.get(node_id)) and (sent := _merged(old, sent)) == old:
        return held
    nodes, forgotten_ms = {**nodes, node_id: sent}, held.forgotten_ms
    if len(nodes) > _MOST_NODES:
        forgotten = nodes.pop(_least_needed(nodes, rules))
        forgotten_ms = max(forgotten_ms, *forgotten.times_ms)
    return structs.replace(held, nodes=nodes, forgotten_ms=forgotten_ms)


def without_node(held: Held, node_id: str) -> Held:
    """Drop a node's readings. Its time is kept, so that a repeat does not bring them back."""
    nodes = held.nodes.copy()
    cleared = held.cleared_ms | {node_id: max(nodes.pop(node_id).times_ms)}
    return structs.replace(held, nodes=nodes, cleared_ms=dict([*cleared.items()][-_MOST_NODES:]))


def newest_ms(nodes: Iterable[NodeReadings], group: slice) -> int:
    newest = NEVER
    for node in nodes:
        newest = max(newest, *node.times_ms[group])
    return newest


def counted(nodes: list[NodeReadings], rules: RiskSettings) -> list[NodeReadings]:
    """Return the nodes in the same order, each without the groups that it is left out of."""
    if len(nodes) < 2:
        return nodes
    nodes = nodes.copy()
    for group in SENSOR, AI:
        since_ms = newest_ms(nodes, group) - SILENT_MS
        for index, node in enumerate(nodes):
            if max(node.times_ms[group]) < since_ms and not _stays(node, group, rules):
                values = _only(node, AI if group is SENSOR else SENSOR)
                sound = node.sound if group is SENSOR else "none"
                nodes[index] = NodeReadings(values, node.times_ms, sound)
    return nodes


def since(node: NodeReadings, time_ms: int) -> NodeReadings:
    """Return the node without its readings from before this time."""
    if min(node.times_ms) >= time_ms:
        return node
    timed = zip(node.values, node.times_ms, strict=True)
    values = tuple(value if at_ms >= time_ms else None for value, at_ms in timed)
    sound = node.sound if max(node.times_ms[AI]) >= time_ms else "none"
    return NodeReadings(values, node.times_ms, sound)


def _stays(node: NodeReadings, group: slice, rules: RiskSettings) -> bool:
    has_dead_sensor = _heard_ms(node) - max(node.times_ms[group]) > _DEAD_SENSOR_MS
    return has_dead_sensor or bool(dangers(_only(node, group), rules))


def _heard_ms(node: NodeReadings) -> int:
    return max(node.empty_ms, *node.times_ms)


def _merged(old: NodeReadings, new: NodeReadings) -> NodeReadings:
    """Take the newer value of each field. Of two with one time, the higher stays."""
    # A missing value has the time NEVER, so None is never compared with a number.
    fields = map(
        max, zip(old.times_ms, old.values, strict=True), zip(new.times_ms, new.values, strict=True)
    )
    times_ms, values = zip(*fields, strict=True)
    heard = max(old, new, key=lambda it: (max(it.times_ms[AI]), it.sound != "none"))
    newest = max(old, new, key=lambda it: max(it.times_ms))
    empty_ms = old.empty_ms if old.empty_ms > max(times_ms) else NEVER
    return NodeReadings(values, times_ms, heard.sound, empty_ms, newest.clock_error_seconds)


def _only(node: NodeReadings, group: slice) -> Readings:
    values = list(NO_READINGS)
    values[group] = node.values[group]
    return tuple(values)


def _least_needed(nodes: dict[str, NodeReadings], rules: RiskSettings) -> str:
    """Return the node that lowers the score least, and of several the longest silent."""
    own = zip(nodes, counted(list(nodes.values()), rules), strict=True)
    return min((-assess_readings(it, rules).score, max(it.times_ms), name) for name, it in own)[2]

"""The episodes of alerts. They are part of LATEST, so they change in its conditional write.

Every snapshot carries them to the dispatcher. An episode that has ended stays for a few minutes, so
that it is told even if all the snapshots from its own time are lost.
"""

from msgspec import Struct, structs

from tailrace.factory.contract.latest import BACKLOG_AGE_MS, Episode, Latest, Value
from tailrace.factory.contract.messages import Message
from tailrace.factory.contract.states import FactoryState
from tailrace.factory.processor.evidence import Evidence
from tailrace.factory.processor.held import SILENT_MS
from tailrace.factory.processor.reasons import called_for, dangers_of, standing
from tailrace.factory.processor.risk import NO_READINGS, dangers
from tailrace.factory.settings import RiskSettings

SAME_EPISODE_MS = 60_000  # Late readings this close are taken for one episode.

_ENDED_KEPT_REFRESHES, _MOST_ENDED = 3, 12


class LateDanger(Struct, gc=False):
    """A danger that starts no episode in LATEST: it is from a backlog, or was over when it came."""

    factory_id: str
    reason: str
    value: Value
    source_ms: int
    after_ms: int  # It may continue an episode that lasted until this time or later.
    is_past: bool


def update_episodes(
    latest: Latest,
    evidence: Evidence | None,
    message: Message | None,
    now_ms: int,
    rules: RiskSettings,
    *,
    is_cleared: bool = False,
) -> None:
    """Start, confirm and end episodes after a message, or after a refresh if there is none.

    With `is_cleared`, an operator has dropped readings, which ends the episodes that they held.
    """
    status, risk = latest.pipeline_status, latest.risk
    is_calm = status and status.status == "normal" and not (risk and _is_alarming(latest))
    is_calm = is_calm and not (evidence and evidence.gaps and evidence.gaps.alerts)
    called = {} if is_calm or latest.is_backlog else called_for(latest, evidence, now_ms, rules)
    if not (called or latest.alerts):
        return
    ended = [it for it in latest.alerts if it.ended_at]
    if message and not called and len(ended) == len(latest.alerts):
        return
    if not message:
        aged = (structs.replace(it, refreshes=it.refreshes + 1) for it in ended)
        ended = [it for it in aged if it.refreshes <= _ENDED_KEPT_REFRESHES]
    may_end = is_cleared or (message and _has_data(message))
    stands = standing(latest, evidence, rules) if may_end else None
    own = dangers_of(message, rules) if message and not latest.is_backlog else {}
    time_ms, node_id = (message.source_ms, message.envelope.node_id) if message else (now_ms, None)
    at, firing = latest.updated_at, []
    for old in (it for it in latest.alerts if not it.ended_at):
        key, is_own = (old.severity, old.reason), old.reason in own
        # A danger that a silent node left behind must not swallow a new one of another node.
        is_another = is_own and node_id != old.node_id and time_ms - old.last_ms > SILENT_MS
        is_over = is_another if key in called else stands is not None and key not in stands
        if is_over:
            ended.append(structs.replace(old, ended_at=at, last_value=None, is_confirmed=False))
            continue
        firing.append(episode := structs.replace(old, is_confirmed=key in called))
        episode.last_value = called.pop(key, old.last_value)
        if is_own:
            episode.first_ms, episode.last_ms = (
                min(old.first_ms, time_ms),
                max(old.last_ms, time_ms),
            )
            episode.node_id = node_id
    for (severity, reason), value in called.items():
        new = Episode(severity, reason, value, risk.score if risk else None, at, time_ms, time_ms)
        new.last_value, new.is_confirmed = value, True
        new.node_id = node_id if reason in own else None
        firing.append(new)
    latest.alerts = ended[-_MOST_ENDED:] + firing


def late_dangers(
    message: Message, before: Latest, after: Latest, now_ms: int, rules: RiskSettings
) -> list[LateDanger]:
    """Return the message's dangers that are in none of the episodes which LATEST has after it."""
    if not (own := dangers_of(message, rules)):
        return []
    source_ms, late = message.source_ms, []
    is_past = now_ms - source_ms > BACKLOG_AGE_MS and not message.clock_error_seconds
    infra = after.infra_state
    if not is_past and infra and infra.message_id == message.envelope.message_id:
        return []  # It is judged with the risk, as soon as there is one.
    for reason, value in own.items():
        episodes = (it for it in after.alerts if (it.severity, it.reason) == ("danger", reason))
        if not any(it.first_ms <= source_ms <= it.last_ms for it in episodes):
            after_ms = _earliest_start_ms(message, reason, before, rules)
            late.append(LateDanger(after.factory_id, reason, value, source_ms, after_ms, is_past))
    return late


def _is_alarming(latest: Latest) -> bool:
    risk = latest.risk
    assert risk
    return risk.level != "safe" or any(it.severity == "danger" for it in risk.top_causes[:1])


def _has_data(message: Message) -> bool:
    state = message.state
    return not isinstance(state, FactoryState) or state.readings() != NO_READINGS


def _earliest_start_ms(message: Message, reason: str, before: Latest, rules: RiskSettings) -> int:
    """A danger that follows a harmless reading of its node is a new one, however soon it comes."""
    earliest_ms = message.source_ms - SAME_EPISODE_MS
    node = before.held and before.held.nodes.get(message.envelope.node_id)
    if node and isinstance(state := message.state, FactoryState):
        for field, (value, time_ms) in enumerate(zip(state.readings(), node.times_ms, strict=True)):
            alone = (*NO_READINGS[:field], value, *NO_READINGS[field + 1 :])
            is_cause = reason in dangers(alone, rules)
            if (
                is_cause
                and time_ms < message.source_ms
                and reason not in dangers(node.values, rules)
            ):
                earliest_ms = max(earliest_ms, time_ms)
    return earliest_ms

"""Messages that are dated ahead of the clock.

Such a message is ordered by its first arrival, or it would hide all that comes until its own time.
Its source time is remembered until real time has overtaken it, so that a repeat is known as one and
does not arrive anew.
"""

from tailrace.factory.contract.latest import NEVER, Held
from tailrace.factory.contract.messages import Message

Early = dict[str, list[int]]  # By sender, the source times in rising order.

_MOST_TIMES = 128  # A device that is 300 s ahead all the time has 100.


def sender_of(message: Message) -> str:
    return f"{message.source_type}:{message.envelope.node_id}"


def with_message(early: Early, message: Message) -> Early:
    sender = sender_of(message)
    return early | {sender: sorted([*early.get(sender, ()), message.source_ms])[-_MOST_TIMES:]}


def without_overtaken(early: Early, parts_ms: dict[str, int], held: Held | None) -> Early:
    """Forget the messages whose repeats would by now be too old to change anything."""
    kept = {}
    for sender, times_ms in early.items():
        source_type, _, node_id = sender.partition(":")
        oldest_ms = parts_ms[source_type]
        if source_type == "factory_state" and held and (node := held.nodes.get(node_id)):
            oldest_ms = min(it for it in node.times_ms if it != NEVER)
        if ahead := [it for it in times_ms if it >= oldest_ms]:
            kept[sender] = ahead
    return kept

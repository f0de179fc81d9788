"""An alert, as it is logged and as it is sent."""

from msgspec import Struct

from tailrace.factory.contract.latest import Value

LIVE, PAST = "state_snapshot", "past"


class Alert(Struct, gc=False):
    factory_id: str
    severity: str  # warning or danger
    reason: str
    scope: str  # state_snapshot, the pipeline status, or past
    value: Value
    score: float | None
    raised_at: str
    source_timestamp: str | None = None  # Only of one that was delivered late.
    since: str | None = None  # Only in a notification that is sent after its episode began.
    ended_at: str | None = None  # In the log, and in the notification that it is resolved.
    node_id: str | None = None  # Of its last message that was a danger on its own.

"""What has been told of one factory, severity and reason. It is one item of the table.

An alert is first entered in that item by a conditional write, and only then logged and queued. So
of two dispatchers only one tells it, and if that one fails halfway, the next finishes its work.
"""

from msgspec import Struct, json

from tailrace.factory.alerts.alert import Alert
from tailrace.factory.contract.times import format_ms, parse_time

_MOST_SPANS = 100


class Span(Struct, array_like=True):
    """An episode that has been logged, with the source times of its first and last readings."""

    id: str
    first_ms: int
    last_ms: int
    is_sent: bool = False
    is_over: bool = False


class Ledger(Struct, omit_defaults=True):
    raised_at: str | None = None  # Of the last notification, which started the cooldown.
    spans: list[Span] = []
    to_log: dict[str, Alert] = {}  # By sort key, as are the next two.
    to_queue: dict[str, Alert] = {}
    to_end: dict[str, Alert] = {}  # Entries of the log, each with the time that it has ended.

    def span(self, span_id: str) -> Span | None:
        return next((it for it in reversed(self.spans) if it.id == span_id), None)

    def add(self, span: Span) -> Span:
        self.spans = [*self.spans[1 - _MOST_SPANS :], span]
        return span

    def ms_since_sent(self, time_ms: int) -> float:
        return time_ms - parse_time(self.raised_at) if self.raised_at else float("inf")

    def send(self, sk: str, alert: Alert, span: Span, time_ms: int) -> None:
        self.to_queue[sk], span.is_sent = alert, True
        if self.ms_since_sent(time_ms) > 0:
            self.raised_at = format_ms(time_ms)


decode_ledger = json.Decoder(Ledger).decode

"""Inserts into a topic whose format unpacks each payload into any number of rows."""

from tailrace.engine.backend import Backend
from tailrace.engine.receipts import INPUT, Receipt, amend, observer
from tailrace.formats.payload_lines import Payloads
from tailrace.model.errors import RowsNotStored, UsageError
from tailrace.model.records import Batch


def insert_payloads(
    backend: Backend,
    topic: str,
    payloads: Payloads,
    *,
    sender: str | None = None,
    unit_ns: int | None = None,
) -> Receipt:
    """Process and commit payloads, each of which the receipt counts as one record.

    `sender` stands for an MQTT topic. With `unit_ns`, the payloads are lines of line protocol.
    """
    receipt, batches, first_line = Receipt(), list[Batch](), payloads[0][0]

    def feed() -> None:
        nonlocal receipt
        receipt = Receipt(payloads[-1][0] - first_line + 1, len(payloads))
        dataflow = backend.intake(topic)
        if (found := dataflow.unpacker(topic)) is None:
            raise UsageError(f"The format of topic {topic} has just changed.")
        (layout, unpacker), now_ms = found, dataflow.clock()
        unpacker.memory, unpacker.unit_ns = backend.metadata, unit_ns
        try:
            for line, payload in payloads:
                unpacker.add(sender, payload, line, now_ms)
        finally:
            batches[:], unpacker.unit_ns = [unpacker.take()], None
        with dataflow.log.observed_by(observer(backend, topic, receipt)):
            dataflow.feed(topic, INPUT, layout, batches[0])

    try:
        backend.atomically(feed)
    except RowsNotStored as error:
        lines = [batches[0].origin(index)[0] for index in range(len(batches[0].rows))]
        amend(receipt, error, backend, topic, dict(payloads), first_line, lines)
    return receipt

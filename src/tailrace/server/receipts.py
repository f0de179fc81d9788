"""Tells a client what became of an insert: as totals, or with an acknowledgement for each line."""

from collections import Counter
from heapq import nsmallest
from operator import attrgetter

from msgspec.structs import asdict, replace

from tailrace.engine.receipts import Fault, Receipt, record_lines
from tailrace.formats.json_values import to_json
from tailrace.model.errors import DataError
from tailrace.server.replies import Body, Refusal, error_body
from tailrace.server.roles import ADMIN_ONLY

EXAMPLES = 10

_ACK = b'{"status":"ok","seq":%d}\n'


class Totals:
    """The reply of `/topics/NAME`."""

    def __init__(self, *, is_admin: bool = False) -> None:
        self._is_admin = is_admin
        self.lines = self._accepted = 0
        self._skipped: Counter[str] = Counter()
        self._logged: Counter[str] = Counter()
        self._examples: list[Fault] = []
        self._doubts: Body = {}

    def add(self, receipt: Receipt) -> None:
        missing = len(receipt.refused) + len(receipt.unstored) + len(receipt.uncertain)
        self._accepted += receipt.records - missing
        self.lines += receipt.lines
        self._skipped.update(fault.reason for fault in receipt.refused.values())
        self._logged.update(fault.reason for fault in receipt.logged)
        examples = nsmallest(EXAMPLES, receipt.logged, attrgetter("line"))
        if not self._is_admin:  # What a query says of a record can quote the rows that it joins.
            examples = [
                each
                if receipt.refused.get(each.line) is each
                else replace(each, message=ADMIN_ONLY)
                for each in examples
            ]
        self._examples = nsmallest(EXAMPLES, self._examples + examples, attrgetter("line"))
        if receipt.unstored or receipt.uncertain:
            self._doubts = {"unstored": receipt.unstored, "uncertain": receipt.uncertain}

    def check_some_good(self) -> None:
        if not self._accepted and self._skipped.keys() == {"bad"}:
            first = self._examples[0]
            raise Refusal(400, f"No record could be stored. Line {first.line}: {first.message}")

    def body(self) -> Body:
        return {
            "accepted": self._accepted,
            "skipped": self._skipped.total(),
            "lines": self.lines,
            "logged": dict(self._logged),
            "examples": list(map(asdict, self._examples)),
            **self._doubts,
        }


def acks(block: bytes, receipt: Receipt, first_seq: int) -> bytes:
    """Return the acknowledgements of `/inserts-stream` for a block.

    A duplicate that DEDUPLICATE_BY drops is `ok`, because the topic already has that record.
    """
    seqs = range(first_seq, first_seq + receipt.records)
    if not (receipt.refused or receipt.failure):
        return _ACK * receipt.records % tuple(seqs)
    errors: dict[int, Exception] = {
        line: Refusal(400, fault.message)
        for line, fault in receipt.refused.items()
        if fault.reason != "duplicate"
    }
    if failure := receipt.failure:
        doubt = DataError(f"{failure.cause} The row may have been stored.", may_pass=True)
        errors |= dict.fromkeys(receipt.unstored, failure) | dict.fromkeys(receipt.uncertain, doubt)
    return b"".join(
        error_ack(errors[line], seq) if line in errors else _ACK % seq
        for seq, (line, _) in zip(seqs, record_lines(block, 1), strict=False)
    )


def error_ack(error: Exception, seq: int) -> bytes:
    return to_json({"status": "error", "seq": seq, **error_body(error)}) + b"\n"

"""Which steps keep state that time never removes. EXPLAIN names them."""

from tailrace.plan.analysis import is_closed_windows
from tailrace.plan.steps import (
    Aggregate,
    Distinct,
    ForeignKeyJoin,
    LookupJoin,
    Over,
    RowJoin,
    Step,
    StreamJoin,
    TableJoin,
    TopN,
)


def unbounded_state(step: Step) -> str:
    """Return what a step keeps for good, or an empty string."""
    match step:
        case StreamJoin(is_unbounded=True):
            return "every row of both streams, because ON does not limit how far apart they are"
        case TableJoin() | ForeignKeyJoin() | RowJoin(by_window=False):
            return "each row of both tables"
        case LookupJoin():
            return "each row of the table"
        case TopN(bounds=None) if step.input.is_table and not (
            step.emit_final or is_closed_windows(step.input)
        ):
            return "each row of the table, as any may move up"
        case TopN(bounds=None) if step.groups:
            return "the top rows of each partition"
        case Over() if any(
            frame.start is None and call.function.grows for frame, call in step.calls
        ):
            return "the values of each partition"
        case Over() if step.partition:
            return "the frames of each partition"
        case Distinct():
            return "each different row"
        case Aggregate(window=None, emit_final=False) if step.input.is_table:
            return "each group, and each row of the table"
        case Aggregate(window=None, emit_final=False) if step.groups:
            return "each group"
    return ""

"""Which steps keep state that time never removes. EXPLAIN names them."""

from tailrace.plan.steps import (
    Aggregate,
    Distinct,
    ForeignKeyJoin,
    LookupJoin,
    RowJoin,
    Step,
    StreamJoin,
    TableJoin,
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
        case Distinct():
            return "each different row"
        case Aggregate(window=None, emit_final=False) if step.input.is_table:
            return "each group, and each row of the table"
        case Aggregate(window=None, emit_final=False) if step.groups:
            return "each group"
    return ""

"""Which columns of a step's rows put those rows in time order."""

from msgspec.structs import replace

from tailrace.model.sources import Source
from tailrace.plan import steps
from tailrace.plan.queries.time_bounds import Offset, is_row_time, offset_of
from tailrace.plan.terms import Apply, Term


def follows_row_time(term: Term, step: steps.Step) -> bool:
    """Say whether a term is ROWTIME or the TIMESTAMP column, or a copy of one."""
    if isinstance(term, Apply) and term.routine.label == "FROM_UNIXTIME":
        return follows_row_time(term.arguments[0], step)
    match step:
        case steps.Scan():
            return term is step.time if step.source.append_time else is_row_time(term, step)
        case steps.Project() if term in step.columns:
            return follows_row_time(step.terms[step.columns.index(term)], step.input)
        case steps.Project():
            return term is step.time
        case steps.Union() if term in step.columns:
            place, pairs = step.columns.index(term), zip(step.terms, step.branches, strict=True)
            return all(follows_row_time(terms[place], branch) for terms, branch in pairs)
        case steps.LookupJoin():
            return follows_row_time(term, step.left)
        case steps.Transform() if not isinstance(step, steps.Aggregate):
            return follows_row_time(term, step.input)
    return False


def with_time_columns(sink: Source, query: steps.Query) -> Source:
    """Return a stream with the columns in which a query writes the times of its rows."""
    if sink.is_table or sink.time or sink.append_time:
        return sink
    pairs = zip(sink.columns, query.outputs, strict=False)
    terms = {it.name: out.term for it, out in pairs if follows_row_time(out.term, query.root)}
    in_ms = (name for name, term in terms.items() if offset_of(term, query.root) == Offset())
    return replace(sink, time_columns=tuple(terms), ms_columns=tuple(in_ms))


def keeps_time_columns(sink: Source, query: steps.Query) -> bool:
    """Say whether a query writes its rows' times in all the time columns that a stream has."""
    own = with_time_columns(sink, query)
    return {*sink.time_columns} <= {*own.time_columns} and {*sink.ms_columns} <= {*own.ms_columns}

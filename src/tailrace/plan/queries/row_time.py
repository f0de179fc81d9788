"""Which columns of a step's rows put those rows in time order."""

from tailrace.plan import steps
from tailrace.plan.queries.time_bounds import is_row_time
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

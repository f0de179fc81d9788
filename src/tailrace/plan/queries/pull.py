"""Pull queries: the plan of a running query, over input that ends."""

from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.plan.actions import PullQuery
from tailrace.plan.queries.scan_requests import scan_requests, slots_read
from tailrace.plan.queries.scopes import Context
from tailrace.plan.queries.select import plan_select
from tailrace.plan.steps import Query, scans
from tailrace.sql.statements import Select


def plan_pull(select: Select, context: Context) -> PullQuery:
    if select.partition_by:
        raise AnalysisError(
            "A SELECT without EMIT writes no records, so it cannot have PARTITION BY.",
            span=select.partition_by[0].span,
            fix="Remove PARTITION BY, or end the query with EMIT CHANGES.",
        )
    context = replace(context, is_pull=True, wheres={})
    query = plan_select(select, context, persistent=False).whole_query()
    _check_readable(query)
    return PullQuery(query, scan_requests(query, context.wheres))


def _check_readable(query: Query) -> None:
    read = slots_read(query)
    for scan in scans(query.root):
        for slot in read.intersection((scan.partition, scan.offset)):
            raise AnalysisError(
                f"A pull query cannot read {slot.name}.",
                span=query.span,
                fix="End the query with EMIT CHANGES, or store it as a column under another name.",
            )

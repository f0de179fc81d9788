"""When a table's query is replaced, the joins by time that have it in their plans change too."""

from msgspec.structs import replace

from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.backend import Backend
from tailrace.engine.stored_queries import StoredQuery, replan
from tailrace.engine.upgrades.comparison import identity
from tailrace.engine.upgrades.takeover import successor
from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Span
from tailrace.plan.steps import LookupJoin, Query, all_steps, scans, terms_of


def replanned_readers(
    backend: Backend, name: str, table: StoredQuery, functions: Functions, span: Span
) -> list[tuple[RunningQuery, StoredQuery]]:
    """Return each such join as it is with the table's new query. Nothing is changed yet."""
    found = []
    for old in backend.dataflow.graph.computing(name):
        if not isinstance(old.sink, TopicNode):
            continue
        stored = backend.catalog_store.stored_query(old)
        stored = replace(stored, tables=stored.tables | {name: table})
        query = replan(old.id, stored, functions)
        if _stored_values(query) != _stored_values(old.query):
            raise AnalysisError(
                f"{name} cannot change in this way while {old.id} joins it by time.",
                span=span,
                fix="TERMINATE that query, or DROP what it makes, first.",
            )
        new = successor(old, query, [])
        new.gaps, new.text, new.error = old.gaps, old.text, old.error
        found.append((new, stored))
    return found


def _stored_values(query: Query) -> object:
    """A lookup stores what later steps read of its table. How that is computed may change."""
    steps = all_steps(query.root)
    lookups = (step for step in steps if isinstance(step, LookupJoin) and step.versions)
    before = {id(step) for lookup in lookups for step in all_steps(lookup.right)}
    terms = [identity(term) for step in steps if id(step) not in before for term in terms_of(step)]
    return [scan.source.name for scan in scans(query.root)], terms

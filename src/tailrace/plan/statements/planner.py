"""From a statement to the action that carries it out. Planning changes nothing."""

from collections.abc import Mapping

from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, suggest
from tailrace.model.sources import Source
from tailrace.plan.actions import Action, Nothing, PushQuery, PutSource, PutType, RemoveSource
from tailrace.plan.catalog import Catalog
from tailrace.plan.expressions.type_names import resolve_type
from tailrace.plan.queries.scopes import Context
from tailrace.plan.queries.select import plan_select
from tailrace.plan.statements.definitions import define_source
from tailrace.plan.statements.evolution import alter_source, check_replacement
from tailrace.plan.statements.inference import SchemaLookup
from tailrace.plan.statements.sinks import derive_source, plan_insert
from tailrace.plan.statements.values import plan_row, plan_values
from tailrace.sql.expressions import TypeName
from tailrace.sql.statements import (
    Alter,
    Create,
    CreateAlert,
    CreateType,
    Drop,
    DropType,
    InsertSelect,
    InsertValues,
    Select,
    Statement,
)

__all__ = ["define_source", "plan", "plan_row"]


def plan(
    statement: Statement,
    catalog: Catalog,
    functions: Functions,
    properties: Mapping[str, str],
    schemas: SchemaLookup | None = None,
) -> Action:
    """Return the action that carries out a statement.

    Only a CREATE without a query uses `schemas`. So a stored query can be planned again while the
    Schema Registry is down.
    """
    context = Context(catalog, functions, properties)
    match statement:
        case Select(emit=None):
            from tailrace.plan.queries.pull import plan_pull  # Few runs need it.

            return plan_pull(statement, context)
        case Select():
            return PushQuery(plan_select(statement, context, persistent=False).whole_query())
        case Create():
            return _create(statement, context, schemas)
        case InsertSelect():
            return plan_insert(statement, context)
        case InsertValues():
            return plan_values(statement, catalog, functions)
        case Alter():
            return PutSource(alter_source(_named_source(statement, catalog), statement, catalog))
        case Drop():
            return _drop(statement, catalog)
        case CreateType():
            return _create_type(statement, catalog)
        case DropType():
            return _drop_type(statement, catalog)
    raise AnalysisError(
        "This statement has no plan.",
        span=statement.span,
        fix="Only SELECT, CREATE, INSERT, ALTER and DROP are planned.",
    )


def _create(create: Create, context: Context, schemas: SchemaLookup | None) -> Action:
    name = create.name
    if create.or_replace and create.read_only:
        cause = "A SOURCE stream or table cannot be made with CREATE OR REPLACE."
        raise AnalysisError(cause, span=name.span, fix="Remove OR REPLACE, and DROP any old one.")
    old = context.catalog.sources.get(name.text)
    if old and not create.or_replace:
        message = f"{old.kind.title()} {old.name} already exists."
        if create.if_not_exists:
            return Nothing(message)
        fix = "Choose another name, DROP it first, or write CREATE OR REPLACE."
        raise AnalysisError(message, span=name.span, fix=fix)
    if old and (old.alert is None) == isinstance(create, CreateAlert):
        cause = f"{old.name} is {'an alert' if old.alert else f'a {old.kind}, not an alert'}."
        raise AnalysisError(cause, span=name.span, fix="Choose another name, or DROP it first.")
    if isinstance(create, CreateAlert):
        from tailrace.plan.statements.alerts import plan_alert  # Few scripts need it.

        action = plan_alert(create, context)
    elif create.query is None:
        action = PutSource(define_source(create, context.catalog, context.settings, schemas))
    else:
        action = derive_source(create, create.query, context)
    if old:
        check_replacement(old, action.source, name.span)
    return action


def _drop(drop: Drop, catalog: Catalog) -> Action:
    if drop.if_exists and drop.name.text not in catalog.sources:
        return Nothing(f"There is no stream or table {drop.name.text}.")
    if drop.is_alert and (found := catalog.source(drop.name)).alert is None:
        cause, fix = f"{found.name} is not an alert.", f"Write DROP {found.kind.upper()}."
        raise AnalysisError(cause, span=drop.name.span, fix=fix)
    source = _named_source(drop, catalog)
    if drop.delete_topic and source.read_only:
        cause = f"{source.name} is a SOURCE {source.kind}, so its topic cannot be deleted."
        raise AnalysisError(cause, span=drop.name.span, fix="Remove DELETE TOPIC.")
    return RemoveSource(source, drop.delete_topic)


def _named_source(statement: Alter | Drop, catalog: Catalog) -> Source:
    source = catalog.source(statement.name)
    if source.is_table != statement.is_table:
        verb = "DROP" if isinstance(statement, Drop) else "ALTER"
        raise AnalysisError(
            f"{source.name} is a {source.kind}.",
            span=statement.name.span,
            fix=f"Write {verb} {source.kind.upper()}.",
        )
    return source


def _create_type(create: CreateType, catalog: Catalog) -> Action:
    name = create.name
    if name.text in catalog.types:
        message = f"Type {name.text} already exists."
        if create.if_not_exists:
            return Nothing(message)
        raise AnalysisError(message, span=name.span, fix="Choose another name, or DROP TYPE first.")
    if _is_built_in(TypeName(name.text, span=name.span)):
        cause = f"{name.text} is a built-in type."
        raise AnalysisError(cause, span=name.span, fix="Choose another name.")
    return PutType(name.text, resolve_type(create.type, catalog.types))


def _is_built_in(name: TypeName) -> bool:
    try:
        resolve_type(name, {})
    except AnalysisError:
        return name.name in ("DECIMAL", "ARRAY", "MAP", "STRUCT")  # These need arguments.
    return True


def _drop_type(drop: DropType, catalog: Catalog) -> Action:
    name = drop.name
    if name.text in catalog.types:
        return PutType(name.text, None)
    message = f"There is no custom type {name.text}."
    if drop.if_exists:
        return Nothing(message)
    raise AnalysisError(
        message, span=name.span, fix=suggest(name.text, catalog.types, "custom types")
    )

"""CREATE ALERT: a stream, and the query that fills it with a row for each change of an episode."""

import re

from msgspec.structs import replace

from tailrace.model.alerts import SEVERITIES
from tailrace.model.errors import AnalysisError, ParseError, Span, SqlError
from tailrace.model.sources import AlertSettings, Column, Format
from tailrace.model.types import BOOLEAN, INTEGER_RANGES, INTERVAL, STRING, TIMESTAMP
from tailrace.plan.actions import PutSource
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.queries.keys import NewKey
from tailrace.plan.queries.names import Namer
from tailrace.plan.queries.scopes import Context, Rows
from tailrace.plan.queries.select import plan_rows
from tailrace.plan.statements.definitions import build_source
from tailrace.plan.statements.properties import Properties
from tailrace.plan.steps import Alert, Output, Query, scans
from tailrace.plan.terms import Slot, Term, Value
from tailrace.sql import expressions as sql
from tailrace.sql.parser import parse_expression
from tailrace.sql.statements import CreateAlert, SelectExpression

_COLUMNS = ("STATE", "SINCE", "CHANGED_AT", "SEVERITY", "MESSAGE", "PAST")
_PROPERTIES = (
    *("SEVERITY", "MESSAGE", "NOTIFY", "KAFKA_TOPIC", "FORMAT", "KEY_FORMAT", "VALUE_FORMAT"),
    *("PARTITIONS", "REPLICAS", "RETENTION_MS", "RETENTION_BYTES"),
)
_PIECE = re.compile(r"\{\{|\}\}|\{[^{}]*\}|[{}]|[^{}]+")


def plan_alert(create: CreateAlert, context: Context) -> PutSource:
    assert create.query is not None
    written = Properties(create.properties, _PROPERTIES, create.name.span)
    rows, by = plan_rows(create.query, context), create.query.items
    items = [item for item in by if isinstance(item, SelectExpression)]
    key = NewKey([item.expression for item in items], rows.binder("BY"), "BY")
    names = _key_names(items, rows)
    message = _Message(rows, key, names, written)
    text = message.written() or message.default(create.rule_text, create.name.span)
    tests = rows.binder("WHEN", lag=True).three_valued()
    when = tests.condition(create.when, "WHEN") if create.when else None
    clear_when = tests.condition(create.clear_when, "CLEAR WHEN") if create.clear_when else None
    state, past = Slot(STRING, "STATE"), Slot(BOOLEAN, "PAST")
    since, changed_at = Slot(TIMESTAMP, "SINCE"), Slot(TIMESTAMP, "CHANGED_AT")
    step = Alert(
        is_table=False,
        key=key.slots,
        input=rows.step,
        partition=key.terms,
        when=when,
        clear_when=clear_when,
        for_ms=create.for_ms,
        shown=tuple(message.shown.values()),
        kept=tuple(message.shown),
        change=(state, since, changed_at, past),
        silent_for=_length(create.silent_for, rows) if create.silent_for else None,
    )
    severity = (written.choice("SEVERITY", list(map(str.upper, SEVERITIES))) or "WARNING").lower()
    values = state, since, changed_at, Value(STRING, severity), text, past
    outputs = tuple(map(Output, (*names, *_COLUMNS), (*key.slots, *values)))
    columns = tuple(
        Column(each.name, each.term.type, "key" if each.name in names else "value")
        for each in outputs
    )
    prefix = context.settings.get("ksql.output.topic.name.prefix", "")
    topic = written.text("KAFKA_TOPIC") or prefix + create.name.text
    key_format = Format("JSON" if names else "NONE")
    like = replace(scans(step)[0].source, key_format=key_format, value_format=Format("JSON"))
    source = build_source(create, columns, topic, None, written, context.settings, like)
    notify = (name.strip() for name in (written.text("NOTIFY") or "").split(","))
    settings = AlertSettings(severity, tuple(filter(None, notify)))
    query = Query(root=step, outputs=outputs, span=create.span)
    return PutSource(replace(source, alert=settings), query)


def _length(expression: sql.Expression, rows: Rows) -> Term:
    term = rows.binder("SILENT FOR").bind(expression)
    if term.type not in (*INTEGER_RANGES, INTERVAL):
        cause = f"The length of a silence is a whole number of milliseconds, not {term.type}."
        raise AnalysisError(cause, span=expression.span, fix="CAST it AS BIGINT.")
    return term


def _key_names(items: list[SelectExpression], rows: Rows) -> list[str]:
    namer, names = Namer(rows.relations), list[str]()
    for item in items:
        name = item.alias.text if item.alias else namer.name(item.expression)
        if name in (*_COLUMNS, *names):
            cause = f"The alert already has a column {name}."
            raise AnalysisError(cause, span=item.span, fix="Give this one another name with AS.")
        names.append(name)
    return names


class _Message:
    """Plans the MESSAGE: text in which each `{expression}` stands for its value in a record.

    It is also the scope of the term that joins the pieces, in which a name stands for a value.
    """

    def __init__(self, rows: Rows, key: NewKey, names: list[str], written: Properties) -> None:
        self.shown: dict[Slot, Term] = {}
        self._rows, self._key, self._written = rows, key, written
        self._by_name = dict(zip(names, key.slots, strict=True))
        self._slots: list[Slot] = []

    def written(self) -> Term | None:
        if (text := self._written.text("MESSAGE")) is None:
            return None
        span = self._written.error("MESSAGE", "", "").span
        assert span is not None
        return self._joined([self._piece(piece) for piece in _PIECE.findall(text)], span)

    def default(self, rule_text: str, span: Span) -> Term:
        keys = [piece for slot in self._key.slots for piece in (slot, ", ")]
        return self._joined([*keys[:-1], ": " if keys else "", rule_text], span)

    def column(self, node: sql.ColumnName) -> Term:
        return self._slots[int(node.name)]

    def special(self, call: sql.FunctionCall, binder: Binder) -> Term:
        raise AssertionError(call)

    def _piece(self, piece: str) -> str | Slot:
        if piece in ("{{", "}}") or piece[0] not in "{}":
            return piece[0] if piece in ("{{", "}}") else piece
        try:
            if len(piece) == 1:
                raise ParseError("It has no partner.", fix="For a brace as text, write it twice.")
            return self._slot(parse_expression(piece[1:-1]))
        except SqlError as error:
            cause = f"The message cannot show {piece}. {error.cause}"
            raise self._written.error("MESSAGE", cause, error.fix or "") from None

    def _slot(self, expression: sql.Expression) -> Slot:
        if isinstance(expression, sql.ColumnName) and expression.name in self._by_name:
            return self._by_name[expression.name]
        term = self._rows.binder("MESSAGE").bind(expression)
        if (slot := self._key.slot_for(term)) is None:
            # Stored values go by this name, so it tells apart what CREATE OR REPLACE can change.
            self.shown[slot := Slot(term.type, f"{expression.span.text} {term.type}")] = term
        return slot

    def _joined(self, pieces: list[str | Slot], span: Span) -> Term:
        def text(piece: str | Slot) -> sql.Expression:
            if isinstance(piece, str):
                return sql.Constant(piece, span=span)
            self._slots.append(piece)
            value = sql.ColumnName(str(len(self._slots) - 1), span=span)
            cast = sql.Cast(value, sql.TypeName("STRING", span=span), span=span)
            is_null = sql.IsNull(value, span=span), sql.Constant("NULL", span=span)
            return sql.Case(None, (is_null,), cast, span=span)

        rest = tuple(("||", text(piece)) for piece in pieces)
        whole = sql.Arithmetic(sql.Constant("", span=span), rest, span=span)
        return self._rows.context.binder(self).bind(whole)

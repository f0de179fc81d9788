"""A query's plan as an indented tree: its outputs at the top, its scans at the leaves."""

from collections.abc import Iterable, Iterator

from tailrace.model.sources import Source
from tailrace.model.windows import Window, duration_text
from tailrace.operators.base import FOREVER
from tailrace.plan import steps
from tailrace.plan.expressions.describe import describe
from tailrace.plan.expressions.rewrite import replace
from tailrace.plan.state_bounds import unbounded_state
from tailrace.plan.terms import Slot, Term

_JOIN_TITLES: dict[type[steps.Step], str] = {
    steps.StreamJoin: "Stream join",
    steps.LookupJoin: "Lookup join",
    steps.HashJoin: "Hash join",
    steps.TableJoin: "Table join",
    steps.RowJoin: "Table join",
    steps.ForeignKeyJoin: "Foreign-key join",
}


def explain(query: steps.Query) -> str:
    return "\n".join(_Explainer(query.root).lines(query))


class _Explainer:
    def __init__(self, root: steps.Step) -> None:
        scans = steps.scans(root)
        # In a join, each column is shown with the name of its source.
        self._qualified = {
            slot: Slot(slot.type, f"{scan.source.name}.{slot.name}")
            for scan in (scans if len(scans) > 1 else ())
            for slot in (*scan.columns, scan.time, scan.partition, scan.offset)
        }

    def lines(self, query: steps.Query) -> Iterator[str]:
        limit = "" if query.limit is None else f", limit {query.limit}"
        limit += f", offset {query.offset}" if query.offset else ""
        yield f"Output {'table' if query.root.is_table else 'stream'}{limit}"
        key = set(query.root.key)
        for output in query.outputs:
            mark = " KEY" if isinstance(output.term, Slot) and output.term in key else ""
            text = self._text(output.term)
            origin = "" if text == output.name else f" = {text}"
            yield f"| {output.name} {output.term.type}{mark}{origin}"
        yield from self.tree(query.root, "  ")

    def tree(self, step: steps.Step, indent: str) -> Iterator[str]:
        title, *details = self._describe(step)
        yield indent + title
        if kept := unbounded_state(step):
            details.append(f"state: unbounded, {kept}")
        yield from (f"{indent}| {detail}" for detail in details)
        for child in steps.inputs(step):
            yield from self.tree(child, indent + "  ")

    def _describe(self, step: steps.Step) -> list[str]:
        match step:
            case steps.Filter():
                return [f"Filter {self._text(step.condition)}"]
            case steps.Project():
                pairs = zip(step.columns, step.terms, strict=True)
                title = "Add columns" if isinstance(step, steps.AddColumns) else "Project"
                return [title, *(f"{slot.name} = {self._text(term)}" for slot, term in pairs)]
            case steps.Rekey():
                return [f"Partition by {self._list(step.terms) or 'NULL'}"]
            case steps.Explode():
                calls = (f"{c.slot.name}({self._list(c.arguments)})" for c in step.calls)
                return [f"Explode {', '.join(calls)}"]
            case steps.Distinct():
                return [f"Distinct {self._list(step.terms)}"]
            case steps.Union():
                return ["Union all", *map(self._list, step.terms)]
            case steps.Sort():
                return [self._sort(step)]
            case steps.Lag():
                return [self._lag(step)]
            case steps.Over():
                return list(self._over(step))
            case steps.TopN():
                within = " in each window" * (step.bounds is not None)
                return [
                    f"Top {step.limit} by {step.function}{within}",
                    *self._clause(step.groups, step.by),
                ]
            case steps.Alert():
                return list(self._alert(step))
            case steps.Aggregate():
                return list(self._aggregate(step))
            case steps.Join():
                return list(self._join(step))
        assert isinstance(step, steps.Scan), step
        return list(_scan(step.source))

    def _order(self, by: Iterable[steps.SortKey]) -> str:
        return ", ".join(
            self._text(key.term) + " DESC" * key.descending + " NULLS FIRST" * key.nulls_first
            for key in by
        )

    def _clause(self, partition: Iterable[Term], by: Iterable[steps.SortKey]) -> Iterator[str]:
        for name, text in (("partition", self._list(partition)), ("order", self._order(by))):
            yield from [f"{name} by: {text}"] if text else []

    def _over(self, step: steps.Over) -> Iterator[str]:
        yield "Over"
        yield from self._clause(step.partition, step.by)
        for name, length_ms in (("grace", step.grace_ms), ("idle timeout", step.idle_timeout_ms)):
            yield from [] if length_ms is None else [f"{name}: {duration_text(length_ms)}"]
        yield from (function for function, _ in step.ranks)
        for frame, call in step.calls:
            start, end = ("UNBOUNDED" if n is None else n for n in (frame.start, frame.end))
            bounds = f"{frame.unit} from {start} to {end}"
            yield f"{call.function.label}({self._list(call.arguments)}), {bounds}"

    def _sort(self, step: steps.Sort) -> str:
        kept = "" if step.limit is None else f", keeping {step.limit}"
        return f"Sort by {self._order(step.by) or 'ROWTIME'}{kept}"

    def _lag(self, step: steps.Lag) -> str:
        partition = f" for each {self._list(step.partition)}" if step.partition else ""
        return (
            f"Lag {self._text(step.term)} by {step.distance}{partition}, "
            f"default {self._text(step.default)}"
        )

    def _alert(self, step: steps.Alert) -> Iterator[str]:
        yield f"Alert by {self._list(step.partition)}" if step.partition else "Alert"
        length = f" for {duration_text(step.for_ms)}" if step.for_ms else ""
        if step.silent_for:
            length = f" for {self._text(step.silent_for)}"
        yield f"when: {self._text(step.when) if step.when else 'silent'}{length}"
        if step.clear_when:
            yield f"clear when: {self._text(step.clear_when)}"

    def _aggregate(self, step: steps.Aggregate) -> Iterator[str]:
        verb = "Roll up" if step.input.is_table and step.window else "Aggregate"
        yield f"{verb} by {self._list(step.groups) or 'nothing'}"
        if step.window:
            yield f"window: {_window(step.window)}"
        every = f" EVERY {duration_text(step.every_ms)}" if step.every_ms else ""
        yield f"emit: {'FINAL' if step.emit_final else 'CHANGES'}{every}"
        yield from (f"{call.slot.name}: {call.slot.type}" for call in step.calls)

    def _join(self, step: steps.Join) -> Iterator[str]:
        pairs = zip(step.left_terms, step.right_terms, strict=True)
        tests = [f"{self._text(left)} = {self._text(right)}" for left, right in pairs]
        condition = " AND ".join([*tests, *map(self._text, filter(None, [step.condition]))])
        yield f"{_JOIN_TITLES[type(step)]} ({step.kind}) on {condition}"
        if step.key:
            yield f"key: {self._list(step.key)}"
        if isinstance(step, steps.LookupJoin) and (versions := step.versions):
            time = self._text(versions.as_of) if versions.as_of else "ROWTIME"
            time += ", or else the oldest" * versions.finds_oldest
            kept = "good" if versions.keep_ms is None else duration_text(versions.keep_ms)
            yield f"version: as of {time}; kept for {kept}"
        if isinstance(step, steps.StreamJoin):
            before, after = _reach(step.before_ms), _reach(step.after_ms)
            grace = "" if step.grace_ms is None else f", grace {_length(step.grace_ms)}"
            yield f"within: {before} before, {after} after{grace}"
            if step.idle_timeout_ms is not None:
                yield f"idle timeout: {duration_text(step.idle_timeout_ms)}"

    def _list(self, terms: Iterable[Term]) -> str:
        return ", ".join(map(self._text, terms))

    def _text(self, term: Term) -> str:
        return describe(replace(term, self._qualify))

    def _qualify(self, term: Term) -> Term | None:
        return self._qualified.get(term) if isinstance(term, Slot) else None


def _scan(source: Source) -> Iterator[str]:
    yield f"Scan {source.kind} {source.name}, topic '{source.topic}'"
    if source.key_columns:
        yield f"key: {', '.join(column.name for column in source.key_columns)}"
    if source.window:
        yield f"window: {_window(source.window)}"
    if rule := source.time:
        options = filter(None, (rule.pattern, rule.unit, rule.zone))
        yield f"time: {', '.join((rule.text, *options))}"
    if repeats := source.deduplication:
        yield f"deduplicate by: {', '.join(repeats.columns)} for {duration_text(repeats.for_ms)}"
    if limit := source.series_limit:
        yield f"at most {limit.most:,} series by: {', '.join(limit.columns)}"


def _reach(length_ms: int) -> str:
    return "any time" if length_ms >= steps.UNBOUNDED_MS else duration_text(length_ms)


def _length(length_ms: int) -> str:
    return "UNTIL THE END" if length_ms >= FOREVER else duration_text(length_ms)


def _window(window: Window) -> str:
    lengths = {
        "GAP" if window.kind == "SESSION" else "SIZE": None
        if window.months
        else window.size_ms or None,
        "ADVANCE BY": window.advance_ms if window.kind == "HOPPING" else None,
        "RETENTION": window.retention_ms,
        "GRACE PERIOD": window.grace_ms,
        "IDLE TIMEOUT": window.idle_timeout_ms,
        "REVISE FOR": window.revise_ms,
        "FILL EMPTY FOR": window.fill_for_ms,
        "OFFSET": window.offset_ms or None,
    }
    options = [f"{name} {_length(ms)}" for name, ms in lengths.items() if ms is not None]
    if window.months:
        options.insert(0, f"SIZE {window.months} MONTH{'S' * (window.months > 1)}")
    if window.timezone:
        options.append(f"TIMEZONE '{window.timezone}'")
    if window.time_per_key:
        options.append("TIME PER KEY")
    return f"{window.kind} ({', '.join(options)})" if options else window.kind

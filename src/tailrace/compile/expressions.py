"""Terms to Python expressions. A failure is an exception, and NULL is None."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct

from tailrace.compile.code import Function, Module
from tailrace.compile.paths import paths_read, unroll
from tailrace.functions.operators import ARITHMETIC
from tailrace.plan.terms import (
    Apply,
    Choice,
    Closure,
    Contained,
    Junction,
    Let,
    Member,
    Slot,
    Term,
    Value,
    parts,
    walk,
)

# Python's parser limits nesting, so deeper terms and longer chains move to functions of their own.
_MAX_DEPTH = 12
_MAX_INLINE_PARTS = 6
_PLAIN = Slot | Value | Member

Report = Callable[[Term, Exception], None]


class Code(Struct, frozen=True):
    """A Python expression that can stand anywhere without more parentheses."""

    text: str
    nullable: bool = True
    can_fail: bool = False
    simple: bool = True  # Cheap and safe to repeat.
    # If set, the value is NULL when one of `null_tests` is true, and otherwise it is `unless_null`.
    # So `x * 2 + 1 > y` tests x for NULL once, and not again after each operator.
    null_tests: tuple[str, ...] = ()
    unless_null: "Code | None" = None


NONE = Code("null")
# The code for each value that a row has, by path. `paths.py` says what a path is.
Scope = Mapping[Term, Code]


class Expressions:
    """Translates terms to Python, and writes the code that logs their failures."""

    def __init__(self, module: Module, report: Report) -> None:
        self.module = module
        self.clock: Callable[[], str] = lambda: "null"  # Gives the code for the engine's clock.
        self._report = report

    def code(self, term: Term, scope: Scope, depth: int = 0) -> Code:
        """Translate a term. A slot that is not in scope is NULL, as in a deletion."""
        if isinstance(term, Slot):
            return scope.get(term, NONE)
        if isinstance(term, Value):
            return Code(self.module.constant(term.value), nullable=term.value is None)
        if isinstance(term, Contained):
            return self._contained(term.inner, scope, depth)
        if isinstance(term, Member):
            return self._member(term, scope, depth)
        if depth > _MAX_DEPTH or _is_long(term):
            return self._outlined(term, scope)
        match term:
            case Apply():
                return self._apply(term, scope, depth + 1)
            case Junction():
                return self._junction(term, scope, depth + 1)
            case Choice():
                return self._choice(term, scope, depth + 1)
            case Let():
                return self._let(term, scope, depth + 1)
        assert isinstance(term, Closure)
        names: dict[Term, Code] = {slot: Code(self.module.name("item")) for slot in term.variables}
        body = self.code(term.body, {**scope, **names}, depth + 1)
        variables = ", ".join(name.text for name in names.values())
        return Code(f"(lambda {variables}: {body.text})", False, body.can_fail, simple=False)

    def test(self, term: Term, scope: Scope, depth: int = 0) -> Code:
        """Translate a condition where unknown acts as FALSE, so Python's `and` and `or` will do."""
        if not isinstance(term, Junction) or depth > _MAX_DEPTH:
            return self.code(term, scope, depth)
        return _joined(term, [self.test(operand, scope, depth + 1) for operand in term.operands])

    def store(self, out: Function, term: Term, scope: Scope) -> Code:
        """Write statements that evaluate a term once. A failure is logged and gives NULL."""
        while isinstance(term, Contained):
            term = term.inner
        code = self.code(term, scope)
        if code.text.isidentifier():
            return code
        name = self.module.name("value")
        if code.unless_null and _raises_on_null(term, code):
            # A `try` is free until it catches, so a row with no NULL pays for no test.
            with out.block("try"):
                out.write(f"{name} = {code.unless_null.text}")
            with out.block("except Exception as error"):
                out.write(f"{name} = None")
                out.write(f"if not ({' or '.join(code.null_tests)}): {self._reporter(term)}(error)")
            return Code(name)
        self.attempt(out, term, f"{name} = {code.text}", code.can_fail, f"{name} = None")
        return Code(name, code.nullable or code.can_fail)

    def safe(self, out: Function, term: Term, scope: Scope) -> Code:
        """Like `store`, for a value that is used once: a plain column is left in place."""
        if isinstance(term, Slot | Value):
            return self.code(term, scope)
        return self.store(out, term, scope)

    def attempt(
        self, out: Function, term: Term, statements: str, can_fail: bool, instead: str = ""
    ) -> None:
        """Write statements whose failure is logged as that of `term`."""
        if not can_fail:
            out.write(statements)
            return
        with out.block("try"):
            out.write(statements)
        with out.block("except Exception as error"):
            out.write(f"{self._reporter(term)}(error)")
            out.write(instead)

    def _reporter(self, term: Term) -> str:
        return self.module.constant(partial(self._report, term), "report")

    def _named(self, code: Code) -> tuple[str, str]:
        """Return the code for a value's first use, which stores it, and for its later uses."""
        if code.simple:
            return code.text, code.text
        name = self.module.name("t")
        return f"({name} := {code.text})", name

    def _member(self, term: Member, scope: Scope, depth: int) -> Code:
        base, members = unroll(term)
        if isinstance(base, Slot):
            known = [index for index, member in enumerate(members) if member in scope]
            code = scope[members[known[-1]]] if known else scope.get(base, NONE)
            members = members[known[-1] + 1 :] if known else members
        else:
            code = self.code(base, scope, depth + 1)
        return self.descend(
            code, [f"[{self.module.constant(member.name, 'field')}]" for member in members]
        )

    def descend(self, code: Code, accessors: list[str]) -> Code:
        """Apply subscripts or attribute lookups in turn, giving NULL at the first NULL."""
        if not accessors:
            return code
        can_fail, checks = code.can_fail, []
        for accessor in accessors:
            first, again = self._named(code)
            checks.append(f"{first} is None")
            code = Code(again + accessor, simple=False)
        return Code(f"(None if {' or '.join(checks)} else {code.text})", True, can_fail, False)

    def _apply(self, term: Apply, scope: Scope, depth: int) -> Code:
        routine = term.routine
        arguments = [self.code(argument, scope, depth) for argument in term.arguments]
        in_place = _pasted_once(routine.template)
        checks, texts, may_be_null = list[str](), [], False
        for index, argument in enumerate(arguments):
            if index in routine.strict and argument.nullable:
                may_be_null = routine.on_null is None
                checks += argument.null_tests
                argument = argument.unless_null or argument
            guarded = argument.nullable and index in routine.strict
            if not guarded and (argument.simple or index in in_place):
                texts.append(argument.text)
                continue
            first, again = self._named(argument)
            checks.append(f"{first} is None" if guarded else f"{first} is not {again}")
            texts.append(again)
        names = self.names(routine.constants)
        if "{clock}" in routine.template:
            names["clock"] = self.clock()
        text = routine.template.format(*texts, **names)
        can_fail = routine.can_fail or any(argument.can_fail for argument in arguments)
        simple = text.isidentifier()
        body = Code(text if simple else f"({text})", routine.nullable, can_fail, simple)
        if not checks:
            return body
        tests = tuple(dict.fromkeys(checks))
        text = f"({routine.on_null} if {' or '.join(tests)} else {body.text})"
        if may_be_null:
            return Code(text, True, can_fail, False, tests, body)
        return Code(text, routine.nullable, can_fail, simple=False)

    def names(self, constants: Mapping[str, object]) -> dict[str, str]:
        """Return what a template's named fields stand for."""
        names = {name: self.module.constant(value, name) for name, value in constants.items()}
        return {"t": self.module.name("t"), **names}

    def _junction(self, term: Junction, scope: Scope, depth: int) -> Code:
        codes = [self.code(operand, scope, depth) for operand in term.operands]
        if not any(code.nullable for code in codes):
            return _joined(term, codes)
        decisive = not term.is_and  # One TRUE decides an OR, and one FALSE an AND.
        uses = [self._named(code) for code in codes]
        is_decided = " or ".join(f"{first} is {decisive}" for first, _ in uses)
        is_unknown = " or ".join(f"{again} is None" for _, again in uses)
        text = f"({decisive} if {is_decided} else None if {is_unknown} else {not decisive})"
        return _either(text, codes, [])

    def _choice(self, term: Choice, scope: Scope, depth: int) -> Code:
        tests = [self.test(test, scope, depth) for test, _ in term.branches]
        results = [self.code(result, scope, depth) for _, result in term.branches]
        default = self.code(term.default, scope, depth)
        arms = "".join(f"{r.text} if {t.text} else " for t, r in zip(tests, results, strict=True))
        return _either(f"({arms}{default.text})", [*results, default], tests)

    def _let(self, term: Let, scope: Scope, depth: int) -> Code:
        inner, checks, codes = dict(scope), [], []
        for slot, bound in term.bindings:
            codes.append(code := self.code(bound, inner, depth))
            first, again = self._named(code)
            inner[slot] = Code(again, code.nullable)
            if not code.simple:
                checks.append(f"{first} is not {again}")
        body = self.code(term.body, inner, depth)
        text = f"(None if {' or '.join(checks)} else {body.text})" if checks else body.text
        return _either(text, [body], codes)

    def _contained(self, term: Term, scope: Scope, depth: int) -> Code:
        if not _may_fail(term):
            return self.code(term, scope, depth)
        out, inner, call = self._helper(term, scope)
        out.write(f"return {self.store(out, term, inner).text}")
        return Code(call, simple=False)

    def _outlined(self, term: Term, scope: Scope) -> Code:
        out, inner, call = self._helper(term, scope)
        results, others = [], []
        if isinstance(term, Let):
            for slot, bound in term.bindings:
                others.append(code := self.code(bound, inner))
                inner[slot] = Code(self.module.name("value"), code.nullable)
                out.write(f"{inner[slot].text} = {code.text}")
            term = term.body
        elif isinstance(term, Choice):
            for test, result in term.branches:
                others.append(self.test(test, inner))
                results.append(self.code(result, inner))
                out.write(f"if {others[-1].text}: return {results[-1].text}")
            term = term.default
        results.append(self.code(term, inner))
        out.write(f"return {results[-1].text}")
        return _either(call, results, others)

    def _helper(self, term: Term, scope: Scope) -> tuple[Function, dict[Term, Code], str]:
        """Start a function of the values that a term reads. Return it, its scope and a call."""
        outer = {path: self.code(path, scope) for path in paths_read([term])}
        inner = {
            path: Code(self.module.name("value"), code.nullable) for path, code in outer.items()
        }
        out = self.module.function("evaluate", [code.text for code in inner.values()])
        return out, inner, f"{out.name}({', '.join(code.text for code in outer.values())})"


def _joined(term: Junction, operands: list[Code]) -> Code:
    text = (" and " if term.is_and else " or ").join(code.text for code in operands)
    return _either(f"({text})", operands, [])


def _either(text: str, results: list[Code], others: list[Code]) -> Code:
    nullable = any(code.nullable for code in results)
    return Code(text, nullable, any(code.can_fail for code in results + others), simple=False)


def _pasted_once(template: str) -> set[int]:
    """Return the arguments that can go into a template without being named first."""
    if " for " in template:  # `:=` is not allowed everywhere in a comprehension.
        return set()
    uses = Counter(re.findall(r"\{(\d+)\}", template))
    return {int(index) for index, times in uses.items() if times == 1}


def _raises_on_null(term: Term, code: Code) -> bool:
    """Tell whether this is only arithmetic on plain values, where Python itself refuses a None."""
    return not any(":=" in test for test in code.null_tests) and all(
        part.routine.label in ARITHMETIC if isinstance(part, Apply) else isinstance(part, _PLAIN)
        for part in walk(term)
    )


def _is_long(term: Term) -> bool:
    if isinstance(term, Choice):
        return len(term.branches) > _MAX_INLINE_PARTS
    return isinstance(term, Let) and len(term.bindings) > _MAX_INLINE_PARTS


def _may_fail(term: Term) -> bool:
    if isinstance(term, Contained):
        return False
    fails = isinstance(term, Apply) and term.routine.can_fail
    return fails or any(map(_may_fail, parts(term)))

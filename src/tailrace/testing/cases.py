"""A file of SQL tests, cut at its `--@` directives."""

from msgspec import Struct

from tailrace.model import errors
from tailrace.model.errors import ParseError, Script, Span, TailraceError, suggest
from tailrace.model.instants import parse_iso
from tailrace.sql.parser import comments, parse

_DIRECTIVES = ("test", "expected.error", "expected.message", "clock")
_FIRST_LINE = "Start each test with a line such as: --@test: what it shows"


class Mismatch(TailraceError):
    """An assertion does not hold."""


_ERRORS: dict[str, type[TailraceError]] = {
    "SqlError": errors.SqlError,
    "ParseError": errors.ParseError,
    "AnalysisError": errors.AnalysisError,
    "DataError": errors.DataError,
    "AssertionError": Mismatch,
    "ParseFailedException": errors.ParseError,
}
# A failed assertion is never taken for the error that a test expects, unless it is named.
_ANY_ERROR = (errors.SqlError, errors.DataError)


class ClockStep(Struct, frozen=True):
    position: tuple[int, int]  # Its line and column.
    time_ms: int


class Case(Struct):
    name: str
    heading: Span  # Its statements run from here to `end`.
    end: int
    clock_steps: list[ClockStep] = []
    errors: tuple[type[TailraceError], ...] = ()  # It must end with one of these, if there are any.
    messages: list[str] = []

    def script(self) -> Script:
        """Return its statements alone, on the lines that they have in the file."""
        file = self.heading.script
        lead = "\n" * (self.heading.line - 1)
        return Script(file.name, lead + file.text[self.heading.end : self.end])

    def expects(self, error: TailraceError) -> bool:
        said = f"{error.cause} {error.fix or ''}"
        return isinstance(error, self.errors) and all(text in said for text in self.messages)


def read_cases(script: Script) -> list[Case]:
    cases: list[Case] = []
    for span in comments(script):
        if not span.text.startswith("--@"):
            continue
        name, value = _split(span)
        if name == "test":
            if cases:
                cases[-1].end = span.start
            cases.append(Case(value, span, len(script.text)))
        elif cases:
            _add_directive(cases[-1], name, value, span)
        else:
            raise ParseError(f"--@{name} is not inside a test.", span=span, fix=_FIRST_LINE)
    if not cases:
        raise ParseError(f"{script.name} has no tests.", fix=_FIRST_LINE)
    for statement in parse(script, end=cases[0].heading.start):
        raise ParseError("This is not inside a test.", span=statement.span, fix=_FIRST_LINE)
    return cases


def _split(span: Span) -> tuple[str, str]:
    name, _, value = (part.strip() for part in span.text.removeprefix("--@").partition(":"))
    if name.lower() not in _DIRECTIVES:
        fix = f"{suggest(name, _DIRECTIVES, 'directives')} A colon follows the name."
        raise ParseError(f"There is no directive --@{name}.", span=span, fix=fix)
    if not value:
        raise ParseError(f"--@{name} has no value.", span=span, fix=f"Write --@{name}: ...")
    return name.lower(), value


def _add_directive(case: Case, name: str, value: str, span: Span) -> None:
    if name == "clock":
        case.clock_steps.append(ClockStep((span.line, span.column), _time_ms(value, span)))
    elif name == "expected.error":
        case.errors = _error_types(value, span)
    else:
        case.messages.append(value)
        case.errors = case.errors or _ANY_ERROR


def _time_ms(text: str, span: Span) -> int:
    try:
        return int(text) if text.isdecimal() else parse_iso(text)
    except ValueError:
        fix = "Write ISO 8601, such as 2026-03-02T10:10:00Z, or epoch milliseconds."
        raise ParseError(f"{text} is not a time.", span=span, fix=fix) from None


def _error_types(text: str, span: Span) -> tuple[type[TailraceError], ...]:
    """Java's classes do not map onto ours, so one of ksqlDB's exceptions stands for any error."""
    name = text.rpartition(".")[2]
    if name in _ERRORS:
        return (_ERRORS[name],)
    if name.endswith("Exception"):
        return _ANY_ERROR
    fix = suggest(name, [*_ERRORS, "KsqlException"], "errors")
    raise ParseError(f"There is no error {text}.", span=span, fix=fix)

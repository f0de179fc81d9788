"""`${name}` references. Names ignore case, and `$${name}` is the text `${name}`.

Substitution happens inside one token, so a value cannot end the string that holds it, and a
value is never searched for further references.
"""

import re
from collections.abc import Mapping

from tailrace.model.errors import ParseError, Span, suggest
from tailrace.sql.unicode import checked_text

# Without a bound, DEFINE a = '${a}${a}' forty times over would ask for a terabyte.
MAX_SUBSTITUTED_CHARACTERS = 1_000_000


class Substitution:
    """The variables as one statement sees them."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._substituted = 0

    def apply(self, text: str, span: Span, *, required: bool) -> str:
        """Replace the references in a token. An undefined one stays, unless `required`."""
        if "${" not in text:
            return text
        return re.sub(r"\$?\$\{(\w++)\}", lambda match: self._value(match, span, required), text)

    def _value(self, reference: re.Match[str], span: Span, required: bool) -> str:
        written, name = reference[0], reference[1]
        if written.startswith("$$"):
            return written[1:]
        value = self._look_up(name.upper())
        if value is None and required:
            known = suggest(name, self._variables, "variables")
            fix = f"{known} To add this one, write DEFINE {name} = '...'; before the statement."
            raise ParseError(f"The variable {name} is not defined.", span=span, fix=fix)
        if value is None:
            return written
        self._substituted += len(value)
        if self._substituted > MAX_SUBSTITUTED_CHARACTERS:
            cause = f"Variables add over {MAX_SUBSTITUTED_CHARACTERS} characters to this statement."
            raise ParseError(cause, span=span, fix="Use shorter values, or fewer references.")
        return checked_text(value, span)

    def _look_up(self, name: str) -> str | None:
        if name in self._variables:
            return self._variables[name]
        return next((text for key, text in self._variables.items() if key.upper() == name), None)

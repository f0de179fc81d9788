"""`${name}` references. Names ignore case, and `$${name}` is the text `${name}`.

Substitution happens inside one token, so a value cannot end the string that holds it, and a
value is never searched for further references.
"""

import re
from collections.abc import Mapping

from tailrace.model.errors import ParseError, Span, suggest


def substitute(text: str, variables: Mapping[str, str], span: Span, *, required: bool) -> str:
    """Replace the references in a token. An undefined one stays as it is, unless `required`."""
    if "${" not in text:
        return text

    def replace(reference: re.Match[str]) -> str:
        escaped, name = reference.groups()
        if escaped:
            return reference[0][1:]
        value = _look_up(name.upper(), variables)
        if value is None and required:
            raise _undefined(name, variables, span)
        return reference[0] if value is None else value

    return re.sub(r"(\$?)\$\{(\w++)\}", replace, text)


def _look_up(name: str, variables: Mapping[str, str]) -> str | None:
    if name in variables:
        return variables[name]
    return next((value for known, value in variables.items() if known.upper() == name), None)


def _undefined(name: str, variables: Mapping[str, str], span: Span) -> ParseError:
    fix = f"Define it first: DEFINE {name} = '...'; {suggest(name, variables, 'variables')}"
    return ParseError(f"The variable {name} is not defined.", span=span, fix=fix)

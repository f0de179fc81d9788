r"""Java's regular expressions, rewritten for the `regex` package, which can give up in time.

Most of the syntax is shared. What differs: `\w`, `\d` and `\s` are ASCII only; `.`, `^` and `$`
know five line ends; flags may change midway; classes nest and intersect; and `\p{...}` exists.
"""

import re
import sys
from collections.abc import Callable
from functools import cache
from unicodedata import category

import regex

MAX_EXPANDED_PARTS = 100_000  # A least count such as {1000} is compiled as that many copies.
_CHARACTERS_PER_PART = 20  # Of a rewritten atom: a large class costs as much as many small ones.
# Preparing to search for plain text takes cubic time that no timeout covers, so long runs are cut.
_ATOMS_PER_RUN = 64
_ALWAYS = "(?!(?!))"
_PLANE = 0x10000
_LINE_END = r"\n\r\x85\u2028\u2029"
_AT_LAST_LINE_END = rf"(?=(?:\r\n|[{_LINE_END}])?\Z)"
_OUTSIDE_CLASSES = {
    "A": r"\A",
    "b": r"(?u:\b)",
    "B": r"(?u:\B)",
    "z": r"\Z",
    "Z": _AT_LAST_LINE_END,
    "R": rf"(?:\r\n|[\x0b\f{_LINE_END}])",
}
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_SPACES = {"h": r" \t\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000", "v": rf"\x0b\f{_LINE_END}"}
_POSIX = {
    "Lower": "a-z",
    "Upper": "A-Z",
    "ASCII": r"\x00-\x7f",
    "Alpha": "a-zA-Z",
    "Digit": "0-9",
    "Alnum": "a-zA-Z0-9",
    "Punct": r"!-/:-@\[-`{-~",
    "Graph": "!-~",
    "Print": " -~",
    "Blank": r" \t",
    "Cntrl": r"\x00-\x1f\x7f",
    "XDigit": "0-9a-fA-F",
    "Space": r" \t-\r",
}
_CATEGORIES = {
    **dict.fromkeys(("Alphabetic", "Letter", "javaLetter"), "L"),
    **dict.fromkeys(("Lowercase", "javaLowerCase"), "Ll"),
    **dict.fromkeys(("Uppercase", "javaUpperCase"), "Lu"),
    **dict.fromkeys(("Digit", "javaDigit"), "Nd"),
    "Punctuation": "P",
}


def compile_java(pattern: str) -> regex.Pattern[str]:
    try:
        rewriter = _Rewriter(pattern)
        rewritten = rewriter.rewrite()
        alphabet = regex.UNICODE if rewriter.folds_unicode else regex.ASCII
        return regex.compile(rewritten, alphabet | regex.VERSION0, cache_pattern=False)
    except (re.error, regex.error, ValueError, OverflowError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise ValueError(f"Cannot use the regular expression {pattern!r}: {cause}.") from None


def _unquote(pattern: str) -> str:
    r"""Replace each \Q...\E with escapes for its characters."""

    def escaped(match: re.Match[str]) -> str:
        return match[0] if match[1] is None else "".join(rf"\x{{{ord(c):x}}}" for c in match[1])

    return re.sub(r"(?s)\\Q(.*?)(?:\\E|\Z)|\\.", escaped, pattern)


@cache
def _property(name: str) -> str:
    r"""Return the inside of the class for \p{name}."""
    if name in _POSIX:
        return _POSIX[name]
    bare = re.sub("^(Is|gc=|general_category=)", "", name)
    wanted = _CATEGORIES.get(bare, bare)
    is_category = re.fullmatch("[A-Z][a-z]?", wanted)
    runs = list(re.finditer(f"(?:{wanted:.<2})+", _all_categories())) if is_category else []
    if not runs:
        raise re.error(rf"\p{{{name}}} is not a POSIX class or a Unicode category")
    return "".join(rf"\U{run.start() // 2:08x}-\U{run.end() // 2 - 1:08x}" for run in runs)


@cache
def _all_categories() -> str:
    """Return the two letters of every code point's category, such as Lu, end to end."""
    planes = (range(start, start + _PLANE) for start in range(0, sys.maxunicode, _PLANE))
    return "".join("".join(map(category, map(chr, plane))) for plane in planes)


class _Rewriter:
    def __init__(self, pattern: str) -> None:
        self._pattern = _unquote(pattern)
        self._at = 0
        # For each open group. Python's flags cannot change midway, so each atom gets its own.
        self._flags: list[frozenset[str]] = [frozenset()]
        self._sizes = [0]  # Of each open group, with repeats written out.
        self._latest = 0
        self._atoms = 0
        self.folds_unicode = False  # Which letters have a case can only be said for the whole.

    def rewrite(self) -> str:
        return "".join(self._until(lambda: self._at == len(self._pattern), self._token))

    def _until(self, done: Callable[[], object], read: Callable[[], str]) -> list[str]:
        parts: list[str] = []
        while True:
            if "x" in self._flags[-1]:
                self._take(r"(?:\s|#.*)*")
            if done():
                return parts
            parts.append(read())

    def _take(self, syntax: str) -> re.Match[str] | None:
        if match := re.compile(syntax).match(self._pattern, self._at):
            self._at = match.end()
        return match

    def _token(self) -> str:
        if shared := self._take(r"[|*+?]|\{([0-9]+)(,[0-9]*)?\}"):
            # Whatever may come again after its least count is one more copy.
            least = int(shared[1] or shared[0] == "+")
            self._repeat(least + bool(shared[2] or shared[0] == "+"))
            return shared[0]
        if self._take(r"\("):
            return self._open_group()
        if self._take(r"\)"):
            if len(self._flags) > 1:
                self._flags.pop()
                self._count(self._sizes.pop())
            return ")"
        if self._take(r"\{"):
            raise re.error(r"a { that starts no repeat count must be written \{")
        atom, flags = self._atom(), self._flags[-1]
        self._count(1 + len(atom) // _CHARACTERS_PER_PART)
        self.folds_unicode |= "i" in flags and not flags.isdisjoint("uU")
        atom = _in_alphabet(atom, "u" if "U" in flags else "a")
        self._atoms += 1
        cut = "" if self._atoms % _ATOMS_PER_RUN else _ALWAYS
        return cut + (f"(?i:{atom})" if "i" in flags else atom)

    def _repeat(self, copies: int) -> None:
        self._sizes[-1] -= self._latest
        self._count(self._latest * max(copies, 1))

    def _count(self, size: int) -> None:
        self._latest = size
        self._sizes[-1] += size
        if self._sizes[-1] > MAX_EXPANDED_PARTS:
            raise re.error(f"with its repeats written out it has over {MAX_EXPANDED_PARTS:,} parts")

    def _open_group(self) -> str:
        flags = self._flags[-1]
        if change := self._take(r"\?([idmsuxU]*)(?:-([idmsuxU]*))?([:)])"):
            flags = flags.union(change[1]).difference(change[2] or "")
            if change[3] == ")":
                self._flags[-1] = flags
                return ""
        self._flags.append(flags)
        self._sizes.append(1)
        if change:
            return "(?:"
        if named := self._take(r"\?<([a-zA-Z]\w*)>"):
            return f"(?P<{named[1]}>"
        if kind := self._take(r"\?(?:[>=!]|<[=!])|(?!\?)"):
            return f"({kind[0]}"
        raise re.error("(? is followed by no known flag or kind of group")

    def _atom(self) -> str:
        flags = self._flags[-1]
        ends = r"\n" if "d" in flags else _LINE_END
        if self._take(r"\."):
            return "(?s:.)" if "s" in flags else f"[^{ends}]"
        if self._take(r"\^"):
            return rf"(?:(?<![^{ends}])(?!(?<=\r)\n|\Z))" if "m" in flags else "^"
        if self._take(r"\$"):
            end = rf"(?![^{ends}])" if "m" in flags else "$" if "d" in flags else _AT_LAST_LINE_END
            return end if "d" in flags else rf"(?:{end}(?!(?<=\r)\n))"
        if self._take(r"\["):
            return self._class()
        if escape := self._take(r"\\(?:([AbBzZR])|k<(\w+)>|[1-9][0-9]*)"):
            return _OUTSIDE_CLASSES.get(escape[1], f"(?P={escape[2]})" if escape[2] else escape[0])
        return self._named_class() or re.escape(self._character())

    def _class(self) -> str:
        """Read past the closing bracket; return an expression that matches one character."""
        negated = self._take(r"\^")
        operands = [self._union(r"\]" if self._take(r"\]") else "")]
        while self._take("&&"):
            operands.append(self._union(""))
        self._take(r"\]")
        *conditions, last = [operand for operand in operands if operand] or ["(?!)"]
        if conditions:
            last = f"(?:{''.join(f'(?={condition})' for condition in conditions)}{last})"
        return _complement(last) if negated else last

    def _union(self, plain: str) -> str:
        members = self._until(lambda: self._take(r"(?=\]|&&)"), self._member)
        plain += "".join(member[1:-1] for member in members if _is_plain(member))
        choices = [f"[{plain}]"] * bool(plain) + [m for m in members if not _is_plain(m)]
        return f"(?>{'|'.join(choices)})" if len(choices) > 1 else "".join(choices)

    def _member(self) -> str:
        if self._take(r"\["):
            return self._class()
        if named := self._named_class():
            return named
        low = re.escape(self._character())
        return (
            f"[{low}-{re.escape(self._character())}]" if self._take(r"-(?![\[\]])") else f"[{low}]"
        )

    def _named_class(self) -> str | None:
        if shared := self._take(r"\\[dDsSwW]"):
            return f"[{shared[0]}]"
        if named := self._take(r"\\([hHvV])|\\([pP])(?:\{([^}]+)\}|(\w))"):
            letter = named[1] or named[2]
            inside = _SPACES.get(letter.lower()) or _property(named[3] or named[4])
            return f"[{'^' * letter.isupper()}{inside}]"
        return None

    def _character(self) -> str:
        if pair := self._take(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w"):
            return bytes.fromhex(pair[0].replace(r"\u", "")).decode("utf-16-be")
        if code := self._take(r"\\(?:x\{([0-9a-fA-F]+)\}|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4}))"):
            return chr(int(code[1] or code[2] or code[3], 16))
        if octal := self._take(r"\\0([0-3][0-7]{2}|[0-7]{1,2})"):
            return chr(int(octal[1], 8))
        if control := self._take(r"\\(?:c(.)|([tnrfae]))"):
            return _CONTROLS.get(control[2]) or chr(ord(control[1]) ^ 64)
        if plain := self._take(r"\\[^a-zA-Z0-9]|[^\\]"):
            return plain[0][-1]
        rest = self._pattern[self._at : self._at + 2]
        raise re.error(f"{rest} is not supported" if rest else "a [ is not closed")


def _in_alphabet(atom: str, flag: str) -> str:
    r"""Say what \w, \d and \s mean, right at each class: an inner group would forget the flag."""

    def scoped(part: re.Match[str]) -> str:
        return f"(?{flag}:{part[0]})" if re.search(r"\\[dDsSwW]", part[0]) else part[0]

    return re.sub(r"(?s)\\.|\[(?:\\.|[^]\\])*\]", scoped, atom)


def _is_plain(expression: str) -> bool:
    """Tell whether this is a Python class whose inside can be joined to another's."""
    return expression.startswith("[") and not expression.startswith("[^")


def _complement(expression: str) -> str:
    return f"[^{expression[1:]}" if _is_plain(expression) else f"(?:(?!{expression})(?s:.))"

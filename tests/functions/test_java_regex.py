"""Patterns mean what they mean in Java."""

import pytest

from tailrace.functions.scalar.java_regex import compile_java

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("pattern", "text", "matches"),
    [
        (r"\w+", "café 1", ["caf", "1"]),
        (r"(?U)\w+", "café 1", ["café", "1"]),
        (r"(?U)[\w&&[^f]]+", "café 1", ["ca", "é", "1"]),
        (r"\p{L}+", "café 온도", ["café", "온도"]),
        (r"\p{Upper}\P{Alpha}", "A1 Bc É2", ["A1"]),
        (r"[\p{Lu}\d]+", "aÉ2b", ["É2"]),
        (r"[a-z&&[^aeiou]]+", "press", ["pr", "ss"]),
        (r"[^a[0-9]]", "a1-", ["-"]),
        (r"[^\S\n]", "a \n", [" "]),
        (r"[]a^-]+", "b]a^-", ["]a^-"]),
        (r"[a||~~]+", "|~", ["|~"]),
        (r"\Qa.b*\E+", "a.b** axb", ["a.b**"]),
        (r"\\Q", "\\Q", ["\\Q"]),
        (r"(?<d>\d)\k<d>\1", "122 333", ["333"]),
        (r"a(?i)b(?-i)c", "aBc ABc aBC", ["aBc"]),
        (r"(a(?i)b)c", "aBc aBC", ["aBc"]),
        (r"(?i)é", "É", []),
        (r"(?iu)é", "É", ["É"]),
        (r"(?iu)é\w", "Éé Éa", ["Éa"]),
        (r".+", "a\rb\u2028c", ["a", "b", "c"]),
        (r"(?s).+", "a\nb", ["a\nb"]),
        (r"\w$", "a\r\n", ["a"]),
        (r"\w\z", "a\n", []),
        (r"(?m)^\w$", "a\r\nb\rcd", ["a", "b"]),
        ("(?x) a \\  b # comment\n +", "a bb", ["a bb"]),
        (r"\h\R\x{1F525}\ud83d\udd25\0101\cA\e", "\t\r\n🔥🔥A\x01\x1b", ["\t\r\n🔥🔥A\x01\x1b"]),
        (r"a++a|(?<=b)c{1,2}?", "aa bcc", ["c"]),
    ],
)
def test_pattern_matches_as_in_java(pattern, text, matches):
    assert [match[0] for match in compile_java(pattern).finditer(text)] == matches


@pytest.mark.parametrize(
    "pattern",
    [
        "(",
        ")",
        "[a",
        "[a-",
        "*",
        "a{",
        "\\",
        r"\y",
        r"\G",
        r"\p{Nope}",
        "[z-a]",
        "(?P<a>b)",
        r"\x{110000}",
    ],
)
def test_wrong_or_unsupported_pattern_is_refused_by_name(pattern):
    with pytest.raises(ValueError, match="Cannot use the regular expression"):
        compile_java(pattern)

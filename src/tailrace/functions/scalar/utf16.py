"""Text as Java holds it. An emoji is two UTF-16 units, which lengths and positions count."""

from tailrace.functions.signatures import Text


def unit_count(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def to_units(text: Text) -> Text:
    """Return the text with one character for each unit."""
    if isinstance(text, bytes) or text.isascii() or unit_count(text) == len(text):
        return text
    return "".join(map(chr, memoryview(text.encode("utf-16", "surrogatepass")).cast("H")[1:]))


def from_units(units: Text) -> Text:
    """Join the pairs again. Half of a pair becomes `?`, which is how Java writes it."""
    if isinstance(units, bytes) or units.isascii():
        return units
    paired = units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
    return paired.encode("utf-8", "replace").decode()

"""Python text can hold half of a surrogate pair, which can be neither stored nor written."""

from tailrace.model.errors import ParseError, Span


def checked_text(text: str, span: Span) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        cause = f"This text holds {text[error.start]!a}, which is not valid Unicode."
        raise ParseError(cause, span=span, fix="Decode it from the encoding that it has.") from None
    return text

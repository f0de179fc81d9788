"""The parts of a URL, by RFC 2396 as Java reads it. A text that is no URL is a failure."""

import re
from functools import cache

from tailrace.functions.signatures import Integer, String, scalar
from tailrace.model.types import INTEGER, INTEGER_RANGES

_BAD_ESCAPE = r"%(?![0-9a-fA-F]{2})"
_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_ADDRESS = r"\[[0-9a-fA-F:.]+\]|(?:[0-9]{1,3}\.){3}[0-9]{1,3}"
_HOST = rf"{_ADDRESS}|{_LABEL}|(?:{_LABEL}\.)*(?=[a-zA-Z]){_LABEL}\.?"


@cache
def _grammar() -> re.Pattern[str]:
    return re.compile(
        rf"""(?!.*(?:[\s\x00-\x1f\x7f-\x9f"<>\\^`{{|}}]|{_BAD_ESCAPE}))
        (?: (?P<scheme>[a-zA-Z][a-zA-Z0-9+.-]*):(?=[^#]) | (?![^/?#]*:) )
        (?: (?<=:)[^/#][^#]*   # Opaque, like mailto:a@b.c: it has no path or query.
          | (?: // (?: (?:[^/?#@]*@)?(?P<host>{_HOST})(?::(?P<port>[0-9]*))? | [^/?#\[\]]* )
                (?![^/?#]) )?
            (?P<path>[^?#\[\]]*+) (?:\?(?P<query>[^#]*))?
        )
        (?:\#(?P<fragment>[^#]*))?""",
        re.VERBOSE | re.DOTALL,
    )


def _part(url: str, name: str) -> str | None:
    if (parts := _grammar().fullmatch(url)) is None:
        raise ValueError(f"{url[:100]!r} is not a valid URL.")
    return parts[name]


def _unescape(text: str) -> str:
    if "%" not in text:
        return text
    from urllib.parse import unquote

    return unquote(text)


def _decoded_part(url: str, name: str) -> str | None:
    part = _part(url, name)
    return part and _unescape(part)


@scalar(examples={"URL_EXTRACT_PROTOCOL('mqtt://example.com/line')": "mqtt"})
def url_extract_protocol(url: String) -> String | None:
    """Return a URL's scheme, or NULL if it has none."""
    return _part(url, "scheme")


@scalar(examples={"URL_EXTRACT_HOST('mqtt://ops@example.com:1883')": "example.com"})
def url_extract_host(url: String) -> String | None:
    """Return a URL's host, or NULL if it has none."""
    return _part(url, "host")


@scalar(examples={"URL_EXTRACT_PORT('mqtt://example.com:1883')": 1883})
def url_extract_port(url: String) -> Integer | None:
    """Return a URL's port, or NULL if none is written."""
    port = _part(url, "port")
    return int(port) if port and int(port) <= INTEGER_RANGES[INTEGER][1] else None


@scalar(examples={"URL_EXTRACT_PATH('https://example.com/hall%202/a?x')": "/hall 2/a"})
def url_extract_path(url: String) -> String | None:
    """Return a URL's path, decoded. It may be empty."""
    return _decoded_part(url, "path")


@scalar(examples={"URL_EXTRACT_QUERY('https://example.com?bay=1&on#top')": "bay=1&on"})
def url_extract_query(url: String) -> String | None:
    """Return what follows a URL's `?`, decoded, or NULL if it has none."""
    return _decoded_part(url, "query")


@scalar(examples={"URL_EXTRACT_FRAGMENT('https://example.com#top')": "top"})
def url_extract_fragment(url: String) -> String | None:
    """Return what follows a URL's `#`, decoded, or NULL if it has none."""
    return _decoded_part(url, "fragment")


@scalar(examples={"URL_EXTRACT_PARAMETER('https://example.com?bay=1&by=R%26D', 'by')": "R&D"})
def url_extract_parameter(url: String, name: String) -> String | None:
    """Return the first value of a query parameter, decoded, or NULL if it has none."""
    for parameter in (_part(url, "query") or "").split("&"):
        key, equals, value = parameter.partition("=")
        if _unescape(key) == name:
            return _unescape(value) if equals else None
    return None


@scalar(examples={"URL_ENCODE_PARAM('5 °C & up')": "5+%C2%B0C+%26+up"}, can_fail=False)
def url_encode_param(text: String) -> String:
    """Escape a text as HTML forms do, for use as a query parameter."""
    from urllib.parse import quote_plus

    return quote_plus(text, safe="*", errors="replace").replace("~", "%7E")


@scalar(examples={"URL_DECODE_PARAM('5+%C2%B0C')": "5 °C"})
def url_decode_param(text: String) -> String:
    """Undo URL_ENCODE_PARAM."""
    if re.search(_BAD_ESCAPE, text):
        raise ValueError(f"A % in {text[:100]!r} is not followed by two hex digits.")
    return _unescape(text.replace("+", " "))

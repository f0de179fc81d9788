"""From a file's bytes to blocks of whole UTF-8 lines, in bounded memory.

Each step passes on what it has without waiting for more, and never yields an empty chunk.
"""

import codecs
from collections.abc import Iterator
from itertools import chain

from tailrace.model.errors import DataError

BLOCK_BYTES = 64 * 2**10
MOST_RECORD_BYTES = 16 * 2**20

Chunks = Iterator[bytes]

_GZIP = b"\x1f\x8b"
_MARKS = {
    codecs.BOM_UTF8: None,
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Overlong(bytes):
    """The start of a line that is past the limit."""


def plain_text(chunks: Chunks, encoding: str | None = None) -> tuple[Chunks, bool]:
    """Undo gzip, an encoding and bare carriage returns; also tell whether there was none of that.

    A byte-order mark names the encoding itself.
    """
    head, chunks = _peek(chunks)
    if is_packed := head.startswith(_GZIP):
        head, chunks = _peek(_unzipped(chunks))
    encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), encoding)
    if encoding:
        head, chunks = _peek(_recoded(chunks, encoding))
    if has_returns := b"\n" not in head and b"\r" in head.rstrip():
        chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return chunks, not (is_packed or encoding or has_returns)


def _peek(chunks: Chunks) -> tuple[bytes, Chunks]:
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= len(codecs.BOM_UTF32) or b"\n" in head:
            break
    return head, chain([head] if head else [], chunks)


def _unzipped(chunks: Chunks) -> Chunks:
    import zlib

    member = None
    try:
        for data in chunks:
            # Members may follow one another, with zeros in between.
            while data := data if member else data.lstrip(b"\0"):
                member = member or zlib.decompressobj(wbits=31)
                while text := member.decompress(data, BLOCK_BYTES):
                    yield text
                    data = b"" if member.eof else member.unconsumed_tail
                data, member = (member.unused_data, None) if member.eof else (b"", member)
    except zlib.error as error:
        raise DataError(f"The gzip data is damaged ({error}).") from None
    if member:
        raise DataError("The gzip data ends too early; the file was cut short.")


def _recoded(chunks: Chunks, encoding: str) -> Chunks:
    try:
        yield from (text.encode() for text in codecs.iterdecode(chunks, encoding))
    except UnicodeError as error:
        cause = f"The text is not valid {encoding.upper()} ({error})."
        raise DataError(
            cause, fix="Check the file's encoding, and the stream's ENCODING."
        ) from None


def line_blocks(chunks: Chunks) -> Chunks:
    """Yield whole lines; only the last of the input may lack its line break."""
    parts: list[bytes | memoryview] = []  # Of the line in progress.
    length = 0
    for chunk in chunks:
        first_end = chunk.find(b"\n")
        length += len(chunk) if first_end < 0 else first_end
        if first_end < 0:
            if length <= MOST_RECORD_BYTES or not parts:
                parts.append(chunk)
            continue
        start, end = 0, chunk.rfind(b"\n") + 1
        if length > MOST_RECORD_BYTES:
            yield Overlong(_start_of(parts))
            parts, start = [], first_end + 1
        if start < end:
            yield b"".join([*parts, memoryview(chunk)[start:end]])
        parts, length = [chunk[end:]], len(chunk) - end
    if length:
        yield Overlong(_start_of(parts)) if length > MOST_RECORD_BYTES else b"".join(parts)


def _start_of(parts: list[bytes | memoryview]) -> bytes:
    return b"".join(parts[:2])

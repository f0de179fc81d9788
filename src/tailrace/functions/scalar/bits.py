"""The bits of whole numbers in two's complement, as in a controller's status word."""

from tailrace.functions.signatures import Bigint, Inline, Integer, Whole, scalar

_WIDTH = 64
_SIGN_BIT, _ALL_BITS = 1 << _WIDTH - 1, (1 << _WIDTH) - 1


@scalar(examples={"BITAND(12, 0x0A)": 8}, can_fail=False)
def bitand(left: Whole, right: Whole) -> Inline[Whole]:
    """Return the bits that are set in both numbers."""
    return Inline(f"{left} & {right}")


@scalar(examples={"BITOR(12, 10)": 14}, can_fail=False)
def bitor(left: Whole, right: Whole) -> Inline[Whole]:
    """Return the bits that are set in either number."""
    return Inline(f"{left} | {right}")


@scalar(examples={"BITXOR(12, 10)": 6}, can_fail=False)
def bitxor(left: Whole, right: Whole) -> Inline[Whole]:
    """Return the bits that are set in just one of two numbers."""
    return Inline(f"{left} ^ {right}")


@scalar(examples={"BITNOT(0)": -1}, can_fail=False)
def bitnot(number: Whole) -> Inline[Whole]:
    """Return a number with every bit flipped."""
    return Inline(f"~{number}")


@scalar(examples={"GETBIT(4, 2)": 1, "GETBIT(4, 0)": 0})
def getbit(number: Bigint, position: Integer) -> Integer:
    """Return one bit, as 1 or 0. The lowest has position 0, and the highest 63."""
    return number >> _checked(position) & 1


@scalar(examples={"BIT_COUNT(7)": 3, "BIT_COUNT(-1)": 64}, can_fail=False)
def bit_count(number: Bigint) -> Integer:
    """Return how many of a BIGINT's bits are set."""
    return (number & _ALL_BITS).bit_count()


@scalar(examples={"SHIFTLEFT(1, 40)": 2**40, "SHIFTLEFT(3, 63)": -(2**63)})
def shiftleft(number: Bigint, places: Integer) -> Bigint:
    """Move a BIGINT's bits up by 0 to 63 places. Those that pass the top are lost."""
    return ((number << _checked(places)) + _SIGN_BIT & _ALL_BITS) - _SIGN_BIT


@scalar(examples={"SHIFTRIGHT(20, 2)": 5, "SHIFTRIGHT(-8, 1)": -4})
def shiftright(number: Bigint, places: Integer) -> Bigint:
    """Move a number's bits down by 0 to 63 places. It keeps its sign."""
    return number >> _checked(places)


def _checked(position: int) -> int:
    if not 0 <= position < _WIDTH:
        raise ValueError(f"A BIGINT has bits 0 to {_WIDTH - 1}, and not {position}.")
    return position

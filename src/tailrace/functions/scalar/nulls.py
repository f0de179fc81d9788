"""Functions that pick one of their arguments."""

from tailrace.functions.signatures import Inline, T, scalar


@scalar(examples={"AS_VALUE('press')": "press"}, can_fail=False)
def as_value(key: T) -> Inline[T]:
    """Return the argument. Selected this way, a key column is copied into the record's value."""
    return Inline(f"{key}")


@scalar(examples={"IFNULL(NULL, 4)": 4, "IFNULL(0, 4)": 0}, can_fail=False)
def ifnull(value: T | None, fallback: T | None) -> Inline[T | None]:
    """Return the value, or the fallback if the value is NULL."""
    return Inline(f"{fallback} if {value} is None else {value}")

"""Values of NumPy, pandas, dataclasses and enums as Python's own. No library is imported."""

from enum import Enum
from typing import Any


def builtin(value: Any) -> Any:
    """Return the plain value that stands for this one. What it holds is not converted."""
    kind = type(value).__name__
    if kind in ("NaTType", "NAType"):
        return None
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        from dataclasses import fields  # It is slow to import, and loaded by now.

        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Enum):
        return value.value
    if not (hasattr(value, "dtype") and hasattr(value, "tolist")):
        return value
    if type(value).__module__ == "numpy" and value.dtype.kind == "M":
        value = value.astype("datetime64[us]")  # In nanoseconds it would give an int.
    return value.tolist()


def is_numpy_scalar(value: Any) -> bool:
    return type(value).__module__ == "numpy" and getattr(value, "shape", None) == ()

"""What LAG, LEAD, FIRST_VALUE and LAST_VALUE compute, as aggregates over a frame.

LAG(v, 2), for example, is the last value of the frame that has only the row two before this one.
"""

from tailrace.functions.routines import AggregateFunction
from tailrace.model.types import BOOLEAN, SqlType

IS_EMPTY = AggregateFunction(
    label="IS_EMPTY",
    type=BOOLEAN,
    init=("True",),
    add="{s0} = False",
    merge="{s0} = {s0} and {o0}",
    result="{s0}",
)


def first_value(type_: SqlType) -> AggregateFunction:
    return AggregateFunction(
        label="FIRST_VALUE",
        type=type_,
        init=("None", "False"),  # The value, and whether there is one.
        add="if not {s1}:\n    {s0}, {s1} = {0}, True",
        merge="if not {s1}:\n    {s0}, {s1} = {o0}, {o1}",
        result="{s0}",
        ordered=True,
    )


def last_value(type_: SqlType) -> AggregateFunction:
    return AggregateFunction(
        label="LAST_VALUE",
        type=type_,
        init=("None", "False"),
        add="{s0}, {s1} = {0}, True",
        merge="if {o1}:\n    {s0}, {s1} = {o0}, True",
        result="{s0}",
        ordered=True,
    )

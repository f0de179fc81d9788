import statistics
from decimal import Decimal

import pytest
from functions.accumulators import Aggregate, Row

from tailrace.model.errors import AnalysisError
from tailrace.model.types import BIGINT, BOOLEAN, DOUBLE, INTEGER, STRING, ArrayType, DecimalType
from tailrace.model.windows import Window

SESSION = Window(kind="SESSION", size_ms=1000, advance_ms=1000)


def test_a_sum_of_integers_is_a_bigint():
    total = Aggregate("SUM", INTEGER)
    assert (total.function.type, total.of(2**31 - 1, 1)) == (BIGINT, 2**31)


def test_a_sum_fails_only_while_it_does_not_fit():
    total = Aggregate("SUM", BIGINT)
    with pytest.raises(OverflowError, match="does not fit BIGINT"):
        total.of(2**63 - 1, 1)
    assert total.of(2**63 - 1, 1, -2) == 2**63 - 2


def test_a_sum_of_decimals_is_exact_and_keeps_its_scale():
    total = Aggregate("SUM", DecimalType(40, 2))
    assert str(total.of(None)) == "0.00"
    assert str(total.of(Decimal("9" * 38 + ".99"), Decimal("0.11"))) == "1" + "0" * 38 + ".10"


@pytest.mark.parametrize("cut", [0, 1, 50, 99])
def test_a_large_mean_does_not_drown_a_small_spread(cut):
    xs = [1.7e12 + index * 37 % 11 / 8 for index in range(100)]
    ys = [-3e11 + index * 37 % 11 + index % 3 for index in range(100)]

    def merged(aggregate, *columns):
        rows = [Row(values) for values in zip(*columns, strict=True)]
        acc = aggregate.state(rows[:cut])
        aggregate.merge(acc, aggregate.state(rows[cut:]))
        return aggregate.result(acc)

    expected = statistics.correlation([x - 1.7e12 for x in xs], [y + 3e11 for y in ys])
    assert merged(Aggregate("CORRELATION", DOUBLE, DOUBLE), xs, ys) == pytest.approx(
        expected, 1e-12
    )
    assert merged(Aggregate("VAR_SAMP", DOUBLE), xs) == pytest.approx(
        statistics.variance(xs), 1e-12
    )


def test_equal_values_have_no_variance_at_all():
    assert Aggregate("STDDEV_SAMP", DOUBLE).of(*[0.1] * 7) == 0.0


@pytest.mark.parametrize(
    ("name", "kept"), [("COLLECT_LIST", [1, 1, 2]), ("COLLECT_SET", [1, 2, 3])]
)
def test_a_collection_keeps_the_first_values_up_to_its_limit(name, kept):
    aggregate = Aggregate(name, INTEGER, properties={f"ksql.functions.{name.lower()}.limit": "3"})
    rows = [Row((value,)) for value in (1, 1, 2, 3, 4)]
    for cut in range(len(rows) + 1):
        acc = aggregate.state(rows[:cut])
        aggregate.merge(acc, aggregate.state(rows[cut:]))
        assert aggregate.result(acc) == kept


def test_a_histogram_shows_the_first_thousand_strings():
    counts = Aggregate("HISTOGRAM", STRING).of(*map(str, range(1005)), "0")
    assert (len(counts), counts["0"], "1000" in counts) == (1000, 2, False)


def test_a_summary_has_its_fields_in_the_order_of_its_type():
    summary = Aggregate("SUMMARY", DOUBLE)
    assert list(summary.of(1.0)) == [name for name, _ in summary.function.type.fields]


@pytest.mark.parametrize(
    ("call", "options", "cause"),
    [
        (("SUM", STRING), {}, r"SUM does not accept \(STRING\)"),
        (("MAX", ArrayType(INTEGER)), {}, r"Use MAX\(value COMPARABLE\)"),
        (("COUNT", INTEGER, INTEGER), {}, "does not accept"),
        (("TOPK", DOUBLE), {}, "does not accept"),
        (("TOPK", DOUBLE, INTEGER), {}, "k of TOPK must be a literal"),
        (("TOPK", DOUBLE, 0), {}, "from 1 up"),
        (("LATEST_BY_OFFSET", DOUBLE, BOOLEAN), {}, "ignore_nulls .* must be a literal"),
        (("EARLIEST_BY_OFFSET", DOUBLE, -1), {}, "from 1 up"),
        (("PERCENTILE", DOUBLE, 95), {}, "from 0 to 1"),
        (("QUALITY", 0), {}, "from 1 up"),
        (("QUALITY", 1000), {"window": None}, "this query has none"),
        (("QUALITY", 1000), {"window": SESSION}, "a SESSION has none"),
        (
            ("COLLECT_SET", DOUBLE),
            {"properties": {"ksql.functions.collect_set.limit": "many"}},
            "whole number",
        ),
    ],
)
def test_a_wrong_call_is_refused_with_its_cause(call, options, cause):
    with pytest.raises(AnalysisError, match=cause):
        Aggregate(*call, **options)

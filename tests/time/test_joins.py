import pytest

from tests.time import join_cases
from tests.time.cases import check
from tests.time.join_models import OUTER_SIDES


@pytest.mark.parametrize("kind", OUTER_SIDES)
@pytest.mark.parametrize("grace", [False, True], ids=["no grace", "grace"])
def test_stream_stream_join(randoms, kind, grace):
    for random in randoms:
        check(join_cases.stream_join_case(random, kind, grace=grace))


@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
def test_stream_sees_the_table_as_it_is_on_arrival(randoms, kind):
    for random in randoms:
        check(join_cases.lookup_join_case(random, kind))


@pytest.mark.parametrize("kind", OUTER_SIDES)
def test_table_table_join(randoms, kind):
    for random in randoms:
        check(join_cases.table_join_case(random, kind))


@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
def test_foreign_key_join(randoms, kind):
    for random in randoms:
        check(join_cases.foreign_key_case(random, kind))


def test_table_aggregate_retracts_the_old_row(randoms):
    for random in randoms:
        check(join_cases.table_totals_case(random))

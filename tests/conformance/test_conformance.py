"""ksqlDB's own cases, from ../shared, judged by the comparison that comes with them."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest

ADAPTER = Path(__file__).with_name("adapter.py")
AREAS = ("aggregates", "ddl", "expressions", "formats", "functions", "joins", "time", "windows")

STATE_FORMAT = "State is not kept in the topic's format, so the format limits no query."
LOST_WINDOW = "ksqlDB loses a window when time jumps; here every window that closes is emitted."
ROLLUP = "A windowed table can be read."
FRACTION = "A JSON fraction in an INT column makes a bad record, where ksqlDB cuts it off."
NULL_ARITHMETIC = "NULL + 5 is NULL for that item, where ksqlDB fails for the whole array."

# The cases that a default of ours changes, though ksqlDB's result is no quirk.
OTHER_DEFAULTS = {
    "transform-array/apply transform lambda function to array": NULL_ARITHMETIC,
    "math/trunc - integer": FRACTION,
}
# The cases that expect an error only because ksqlDB lacks a part of standard SQL.
STANDARD_SQL = dict.fromkeys(
    [
        "group-by/create table as select COUNT(*) with no group by",
        "group-by/non-table udaf on table",
        "joins/self join",
        "joins/should not allow complex join conditions",
        "multi-col-keys/join on multi-column key",
        "fk-join/Should fail on a FK right join",
        "fk-join/Should not allow join on partial right source key",
        "fk-n-way-join/Should fail as second step in n-way join",
        "fk-n-way-join/Should fail as second step in n-way join with fk join as first step",
        *(
            f"table-table-join/Should fail on right non-key attribute for {how}"
            for how in (
                "inner-join -- revers join condition order",
                "left-join",
                "outer-join",
                "outer-join -- reverse join condition order",
                "inner-join with qualifiers",
                "inner-join with alias",
                "inner-join with alias -- reverse join condition order",
            )
        ),
    ],
    "It is standard SQL.",
)
# The cases that are meant to fail. docs/differences.md has the same for users.
EXCEPTIONS = {
    **OTHER_DEFAULTS,
    **STANDARD_SQL,
    "average-udaf/average - DELIMITED": STATE_FORMAT,
    "correlation-udaf/correlation - DELIMITED": STATE_FORMAT,
    "standarddeviation/stddev_samp - DELIMITED": STATE_FORMAT,
    "group-by/field (stream->table) - KAFKA": STATE_FORMAT,
    "joins/stream stream left join - KAFKA": STATE_FORMAT,
    "joins/stream stream right join - KAFKA": STATE_FORMAT,
    "suppress/should handle null values": LOST_WINDOW,
    "suppress/should drop events with no key": LOST_WINDOW,
    "suppress/should support final results for hopping windows": LOST_WINDOW,
    "suppress/should suppress multiple keys": LOST_WINDOW,
    "suppress/should suppress after a filter WHERE clause": LOST_WINDOW,
    "windowed-source/Should fail querying windowed table": ROLLUP,
}


@pytest.fixture(scope="module")
def check(shared):
    spec = spec_from_file_location("conformance_check", shared / "conformance" / "check.py")
    module = sys.modules[spec.name] = module_from_spec(spec)  # Its dataclasses look themselves up.
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def cases(check, shared):
    paths = sorted((shared / "conformance" / "cases").glob("*.jsonl"))
    return [check.loads(line.decode()) for path in paths for line in path.read_bytes().splitlines()]


@pytest.fixture
def adapter(check):
    process = check.Adapter([sys.executable, str(ADAPTER)], timeout=60)
    yield process
    process.finish()
    process.kill()


@pytest.mark.parametrize("area", AREAS)
@pytest.mark.slow
def test_every_case_passes_but_the_exceptions(area, cases, check, adapter):
    surprises = {}
    for case in filter(lambda case: case["area"] == area, cases):
        request = {part: case[part] for part in ("statements", "properties", "inputs")}
        verdict, detail = check.judge(case, adapter.ask(request))
        if verdict != ("fail" if case["id"] in EXCEPTIONS else "pass"):
            surprises[case["id"]] = detail or "It passes now: remove it from EXCEPTIONS."
    assert surprises == {}


def test_all_areas_are_run_and_each_other_exception_is_a_quirk_of_ksqldb(cases):
    assert {case["area"] for case in cases} == set(AREAS)
    assert EXCEPTIONS.keys() - OTHER_DEFAULTS.keys() - STANDARD_SQL.keys() <= {
        case["id"] for case in cases if "quirk" in case
    }

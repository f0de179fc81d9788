import pytest
from limits.fuzzers import faults

pytestmark = pytest.mark.slow

CASES = {
    "scripts": 300,
    "calls": 400,
    "windows": 200,
    "time_patterns": 2000,
    "files": 60,
    "factory_messages": 100,
    "requests": 200,
}


@pytest.mark.parametrize("fuzzer", CASES)
def test_damaged_input_gives_a_result_or_an_explained_error(fuzzer, tmp_path):
    assert faults(fuzzer, 1, tmp_path, range(CASES[fuzzer])) == {}

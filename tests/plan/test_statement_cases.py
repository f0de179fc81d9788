from pathlib import Path

import pytest
from plan.planning import planned, read_cases

from tailrace.model.errors import AnalysisError

HERE = Path(__file__).parent


@pytest.mark.parametrize(("script", "at", "words"), read_cases(HERE / "refused_statements.sql"))
def test_refusal_names_position_cause_and_fix(script, at, words):
    with pytest.raises(AnalysisError) as raised:
        planned(script)
    error = raised.value
    assert error.span.text == at
    assert error.fix
    assert words in f"{error.cause} {error.fix}"


@pytest.mark.parametrize(("script", "columns"), read_cases(HERE / "result_columns.sql"))
def test_result_has_these_columns_and_keys(script, columns):
    query = planned(script).query
    marked = (("+" if one.term in query.root.key else "") + one.name for one in query.outputs)
    assert ", ".join(marked) == columns

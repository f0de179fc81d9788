import pytest
from plan.planning import planned

from tailrace.model.errors import AnalysisError

HOURLY = "peaks"


def windowed(window, source="readings", emit="FINAL"):
    return planned(f"SELECT MAX(dev) FROM {source} WINDOW {window} GROUP BY dev EMIT {emit};")


@pytest.mark.parametrize(
    ("window", "source", "words"),
    [
        ("HOPPING (SIZE 1 MINUTE, ADVANCE BY 2 MINUTES)", "readings", "longer than SIZE"),
        ("HOPPING (SIZE 10001 SECONDS, ADVANCE BY 1 SECOND)", "readings", "10,001 windows"),
        ("HOPPING (SIZE 1 DAY, ADVANCE BY 60001 MILLISECONDS)", "readings", "panes"),
        ("TUMBLING (SIZE 1 HOUR, RETENTION 1 HOUR, GRACE PERIOD 1 HOUR)", "readings", "2 HOURS"),
        ("TUMBLING (SIZE 100 MILLISECONDS, FILL EMPTY)", "readings", "FOR 10000 SECONDS"),
        ("TUMBLING (SIZE 7 HOURS, TIMEZONE 'Asia/Seoul')", "readings", "divide a day"),
        ("TUMBLING (SIZE 1 DAY, TIMEZONE 'Mars/Base')", "readings", "no time zone"),
        ("SESSION (1 HOUR, FILL EMPTY)", "readings", "FILL EMPTY has no meaning"),
        ("SESSION (1 HOUR, TIMEZONE 'UTC')", "readings", "TIMEZONE has no meaning"),
        ("SLIDING (SIZE 1 HOUR, OFFSET 1 MINUTE)", "readings", "OFFSET has no meaning"),
        ("TUMBLING (SIZE 1 HOUR)", "devices", "plain table"),
        ("SESSION (1 DAY)", HOURLY, "SESSION window cannot roll up"),
        ("TUMBLING (SIZE 1 DAY, IDLE TIMEOUT 1 HOUR)", HOURLY, "in the WINDOW of PEAKS"),
        ("TUMBLING (SIZE 90 MINUTES)", HOURLY, "cut through"),
        ("HOPPING (SIZE 2 HOURS, ADVANCE BY 30 MINUTES)", HOURLY, "cut through"),
        ("TUMBLING (SIZE 1 DAY, OFFSET 30 MINUTES)", HOURLY, "cut through"),
        ("TUMBLING (SIZE 1 DAY, TIMEZONE 'Asia/Kolkata')", HOURLY, "cut through"),
    ],
)
def test_window_without_a_meaning_or_a_bound_is_refused(window, source, words):
    with pytest.raises(AnalysisError, match=words) as raised:
        windowed(window, source)
    assert window in raised.value.span.text


@pytest.mark.parametrize(
    ("window", "source"),
    [
        ("HOPPING (SIZE 10000 SECONDS, ADVANCE BY 1 SECOND)", "readings"),
        ("TUMBLING (SIZE 1 SECOND, FILL EMPTY, IDLE TIMEOUT 1 MINUTE, TIME PER KEY)", "readings"),
        ("TUMBLING (SIZE 7 DAYS, TIMEZONE 'Asia/Seoul')", "readings"),
        ("TUMBLING (SIZE 1 DAY, GRACE PERIOD 1 HOUR)", HOURLY),
        ("TUMBLING (SIZE 1 DAY, TIMEZONE 'Europe/Berlin', OFFSET 6 HOURS)", HOURLY),
        ("TUMBLING (SIZE 1 DAY, TIMEZONE 'Asia/Kolkata', OFFSET 30 MINUTES)", HOURLY),
    ],
)
def test_window_at_the_edge_of_the_rules_is_planned(window, source):
    assert windowed(window, source).query.root.window.kind == window.split()[0]


def test_idle_timeout_on_a_sliding_window_needs_emit_final():
    window = "SLIDING (SIZE 1 HOUR, IDLE TIMEOUT 1 MINUTE)"
    assert windowed(window).query.root.emit_final
    with pytest.raises(AnalysisError, match="use EMIT FINAL"):
        windowed(window, emit="CHANGES")


def test_rollup_reads_the_child_bounds_inside_aggregates_and_its_own_outside():
    query = planned(
        "SELECT windowstart, MIN(windowstart) FROM peaks WINDOW TUMBLING (SIZE 1 DAY) "
        "GROUP BY dev EMIT CHANGES;"
    ).query
    assert query.outputs[0].term is query.root.bounds[0]
    assert query.root.calls[0].arguments == (query.root.input.bounds[0],)

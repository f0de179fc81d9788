"""A web address as an output."""

import json

import pytest
from outputs.test_database_output import COPY, either_backend, rows
from servers.webhook import Webhook


@pytest.fixture
def hook():
    with Webhook() as hook:
        yield hook


def taken(hook):
    return [row["N"] for body in hook.taken for row in body]


@either_backend
def test_rows_come_in_order_through_failures_that_pass(run, hook, data):
    hook.answers = [(200, {}), (503, {}), (429, {"Retry-After": "0"})]
    run(COPY, f"{data} --output {hook.url}", rows(range(2500)))
    assert taken(hook) == list(range(2500))
    assert max(map(len, hook.calls)) <= 1000
    assert len({each["Idempotency-Key"] for each in hook.headers[1:4]}) == 1
    assert "503" in run.said and "secret-path" not in run.said


@either_backend
def test_row_that_is_refused_is_logged_and_the_rest_are_posted(run, hook, data, tmp_path):
    hook.status_for = lambda body: 422 if any(row["N"] == 5 for row in body) else 200
    run(COPY, f"{data} --output {hook.url} --log log.jsonl", rows(range(9)))
    assert taken(hook) == [0, 1, 2, 3, 4, 6, 7, 8]
    entry = json.loads((tmp_path / "log.jsonl").read_text())
    assert (entry["reason"], entry["record"]) == ("refused", '{"K":"a","N":5}')
    assert "422" in entry["message"] and "secret-path" not in str(entry)


@either_backend
def test_run_fails_if_every_row_is_refused(run, hook, data):
    hook.status = 400
    run(COPY, f"{data} --output {hook.url}", rows(range(4)), status=1)
    assert "4 refused" in run.said and "has taken no row" in run.said


@pytest.mark.parametrize("status", [301, 401, 404])
def test_wrong_address_loses_no_row_and_the_right_one_gets_them(run, hook, status):
    hook.status = status
    run(COPY, f"--data d --output {hook.url}", rows([1, 2]), status=1)
    hook.status = 200
    run(COPY, f"--data d --output {hook.url}?token=new", rows([3]))
    assert taken(hook) == [1, 2, 3]


def test_request_that_is_sent_again_after_a_crash_has_the_same_key_and_rows(run, hook, crashes):
    for start in 0, 1200:
        crashes()
        run(COPY, f"--data d --output {hook.url}", rows(range(start, start + 1200)), status=1)
    run(COPY, f"--data d --output {hook.url}", rows([2400]))
    by_key = {}
    for headers, body in zip(hook.headers, hook.taken, strict=True):
        assert by_key.setdefault(headers["Idempotency-Key"], body) == body
    assert len(by_key) < len(hook.taken)
    assert [row["N"] for body in by_key.values() for row in body] == list(range(2401))


def test_token_comes_from_the_environment(run, hook, monkeypatch):
    run(COPY, f"--output {hook.url}#bearer=PLANT_TOKEN", rows([1]), status=2)
    monkeypatch.setenv("PLANT_TOKEN", "t0ken")
    run(COPY, f"--output {hook.url}#bearer=PLANT_TOKEN", [])
    assert hook.headers[0]["Authorization"] == "Bearer t0ken"

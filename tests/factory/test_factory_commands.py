import gzip
import json
import re
import time
from pathlib import Path

import pytest
from factory.plant import at, encoded, reading, steady

from tailrace.cli.main import main
from tailrace.factory.settings import RiskSettings, Settings, Weights


@pytest.fixture
def factory(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.set_threshold", lambda *_: None)
    sent = [it for name in ("west", "north") for _, it in steady(0, 330, factory=name)]
    Path("in.jsonl").write_bytes(b"\n".join(encoded(*sent, b"", b"oops")))

    def run(*arguments):
        status = main(["factory", *arguments, "--data", "data"])
        out, err = capsys.readouterr()
        return status, list(map(json.loads, out.splitlines())), err

    return run


def test_replay_then_show(factory):
    status, _, err = factory("replay", "in.jsonl")
    assert status == 0
    assert "in.jsonl:256: refused, as it is not JSON" in err
    assert "254 processed, 1 refused" in err
    assert [it["pk"] for it in factory("show", "latest")[1]] == ["FACTORY#north", "FACTORY#west"]
    graph = factory("show", "graph", "west")[1]
    assert [it["quality"]["source_count"] for it in graph] == [100, 10]
    assert graph[0]["ttl"] > time.time()
    keys = [(it["pk"], it["sk"]) for it in factory("show", "history")[1]]
    assert keys == sorted(set(keys))
    assert len(keys) == 254 + 5
    assert [it["message"] for it in factory("show", "refused")[1]] == ["oops"]
    assert factory("show", "alerts")[1] == []
    assert "Did you mean north?" in factory("show", "graph", "nort")[2]


def test_export_writes_the_buckets_layout(factory):
    factory("replay", "in.jsonl")
    assert factory("export", "out")[0] == 0
    sent, day = reading(3, factory="west"), "yyyy=2026/mm=06/dd=08"
    raw = Path(f"out/raw/west/factory_state/{day}/{sent['message_id']}.json")
    assert [raw.read_bytes()] == encoded(sent)
    assert Path(f"out/processed_agg/west/metrics_5m/{day}/hh=10/mm=05.json").is_file()
    assert len(list(Path("data").iterdir())) <= 4


def test_rebuild_applies_a_new_threshold(factory, monkeypatch):
    factory("replay", "in.jsonl")
    assert "4 recomputed, 0 changed" in factory("rebuild", "--from", at(0), "--to", at(900))[2]
    monkeypatch.setenv("AI_SCORE_THRESHOLD", "0")
    assert factory("rebuild", "west", "--from", at(1), "--to", at(300))[0] == 0
    counts = [it["ai_detection"]["above_threshold_count"] for it in factory("show", "graph")[1]]
    assert counts == [0, 0, 300, 0]


def test_wrong_input_fails_with_its_cause(factory):
    assert factory("show", "latest")[0] == 2
    assert factory("replay", "in.jsonl", "absent")[::2] == (
        1,
        "Cannot read absent: No such file or directory.\n",
    )
    assert not Path("data").exists()
    Path("junk").write_text("a\nb\n")
    assert factory("replay", "junk")[0] == 1
    Path("cut.gz").write_bytes(gzip.compress(Path("in.jsonl").read_bytes())[:-200])
    status, _, err = factory("replay", "cut.gz")
    assert (status, "Cannot read all of cut.gz" in err) == (1, True)
    assert factory("show", "graph")[1]


def test_every_setting_is_documented():
    page = (Path(__file__).resolve().parents[2] / "docs" / "factory.md").read_text()
    names = {name for it in (Settings, RiskSettings, Weights) for name in it.__struct_fields__}
    assert names - set(re.findall(r"`(\w+)`", page)) == set()


def test_remove_takes_only_a_stored_factory(factory):
    factory("replay", "in.jsonl")
    status, _, err = factory("remove", "west", "nort")
    assert status != 0 and "Did you mean north?" in err
    assert factory("remove", "west")[0] == 0
    assert [it["pk"] for it in factory("show", "latest")[1]] == ["FACTORY#north"]

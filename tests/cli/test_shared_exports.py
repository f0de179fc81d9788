"""The small exports in ../shared give their rows, through a written stream and an inferred one."""

import json

from tailrace.cli.main import main


def test_each_case_prints_its_rows(shared, tmp_path, capfd):
    def call(*arguments):
        assert main([*map(str, arguments)]) == 0, capfd.readouterr().err
        return capfd.readouterr().out

    wrong = {}
    for case in map(json.loads, (shared / "files" / "cases.jsonl").read_bytes().splitlines()):
        (path := tmp_path / case["file"]).write_bytes(case["input_text"].encode())
        scripts = {"written": case["sql"]} if "sql" in case else {}
        if "query_after_infer" in case:
            stream = call("infer", path, "--name", "r", *case["infer_args"])
            scripts["inferred"] = stream + case["query_after_infer"]
        for way, sql in scripts.items():
            (script := tmp_path / "q.sql").write_text(sql)
            lines = call("run", script, "--input", path, "--format", "jsonl", *case.get("args", ()))
            if list(map(json.loads, lines.splitlines())) != case["expected"]:
                wrong[case["id"], way] = sql, lines
    assert wrong == {}

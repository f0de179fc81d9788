"""`factory up` with a settings file, inputs and outputs, and thresholds that are read again."""

import json
import signal

import pytest
from factory.plant import ms, reading
from servers.process import wait_until

from tailrace.factory.contract.times import system_clock

pytestmark = pytest.mark.slow


def test_inputs_and_outputs_work_as_in_serve(up, tmp_path):
    (tmp_path / "sites.jsonl").write_text('{"id": "north", "town": "Oslo"}\n')
    (tmp_path / "own.sql").write_text("""
        CREATE TABLE sites (id STRING PRIMARY KEY, town STRING)
          WITH (kafka_topic='sites', value_format='JSON');
        INSERT INTO sites VALUES ('south', 'Rome');
        CREATE STREAM placed AS SELECT f.factory_id, s.town
          FROM factory_state f JOIN sites s ON f.factory_id = s.id;""")
    (config := tmp_path / "tailrace.toml").write_text(
        'scripts = ["own.sql"]\ninput.sites = "sites.jsonl"\noutput.placed = "out.jsonl"'
    )
    server = up("--config", config)
    wait_until(lambda: len(server.rows("SELECT * FROM sites;")) == 2)
    server.post(reading(0))
    server.stop()
    assert server.process.returncode == 0
    assert json.loads((tmp_path / "out.jsonl").read_text())["TOWN"] == "Oslo"


@pytest.mark.parametrize(("option", "table"), [("--config", "settings."), ("--settings", "")])
def test_sighup_reads_the_thresholds_again_and_a_bad_file_changes_none(up, tmp_path, option, table):
    def hang_up(text, said):
        file.write_text(text)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: said in server.log())

    def factory():
        return server.call("/factory/api/factories/north")[1]

    (file := tmp_path / "tailrace.toml").write_text("")
    server = up(option, file)
    server.post(reading((system_clock() - ms(0)) // 1000))
    assert "temperature" not in str(factory()["latest"]["risk"]["top_causes"])
    cold = f"{table}factory_risk.north.temperature = [-9, -8]\n{table}max_file_bytes = 5"
    hang_up(cold, "read again. A change of max_file_bytes needs a restart.")
    wait_until(lambda: "temperature" in str(factory()["latest"]["risk"]["top_causes"]))
    hang_up(f"{table}risk.temperatur = [1, 2]", "stay as they were. A setting is wrong")
    hang_up("risk = [", "end of document")
    assert "`temperatur`" in server.log()
    assert factory()["limits"]["risk"]["temperature"] == [-9, -8]

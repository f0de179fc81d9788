"""An output whose target refuses all its rows is not healthy."""

import pytest
from servers.process import wait_until
from servers.webhook import Webhook

import tailrace

STREAM = "CREATE STREAM r (k STRING KEY, n INT) WITH (kafka_topic='r', value_format='JSON');"


class Site:
    def __init__(self, db):
        self.db = db

    def send(self, *numbers):
        """Return the output's fault, once it has dealt with these rows."""
        self.db.insert("r", [{"k": "a" if n > 0 else "+", "n": n} for n in numbers])
        wait_until(self._is_done)
        [part] = self.db.health.parts()
        return self.db.health.fault(part)

    def _is_done(self):
        with self.db.engine.transaction() as engine:
            [output] = engine.transients.by_id.values()
            tally = engine.log.tally.items()
            written = sum(count for (what, _), count in tally if what == "written to")
            return written == sum(engine.graph.nodes["R"].offsets) and not output.unflushed


@pytest.fixture(params=["http", "sqlite", "mqtt"])
def site(request, tmp_path, sqlite):
    """Its output refuses the rows whose number is negative."""
    sqlite.execute("CREATE TABLE t (k TEXT, n INTEGER CHECK (n > 0))")
    with Webhook() as hook, tailrace.connect(tmp_path / "data") as db:
        hook.status_for = lambda body: 200 if all(row["N"] > 0 for row in body) else 400
        address = {"http": hook.url, "sqlite": f"{sqlite.url}?table=t"}.get(request.param)
        address = address or request.getfixturevalue("mosquitto").url("plant/{k}")
        db.execute(STREAM)
        with db.attach(outputs=[f"r={address}"]):
            yield Site(db)


def test_output_that_has_taken_no_row_is_down_from_its_first_refusal(site):
    assert "has refused its last row." in site.send(-1)
    assert "has refused its last 4 rows." in site.send(-2, -3, -4)
    assert site.send(5) is None


def test_output_that_worked_is_down_after_three_refusals_in_a_row(site):
    assert site.send(1) is None
    assert [site.send(n) for n in (-1, -2, 3, -4, -5)] == [None] * 5
    assert "has refused its last 3 rows." in site.send(-6)
    assert site.send(-7, 8) is None

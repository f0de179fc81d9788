"""Plans scripts against a small catalog, applying each action as the engine would."""

from tailrace.functions.registry import Functions
from tailrace.model.errors import Script
from tailrace.plan.actions import PutSource, PutType, RemoveSource
from tailrace.plan.catalog import Catalog
from tailrace.plan.statements.planner import plan
from tailrace.sql.parser import parse

FUNCTIONS = Functions()

PLANT = """
CREATE STREAM readings (dev STRING KEY, ts BIGINT, watts INT, at STRUCT<hall STRING, bay INT>)
  WITH (kafka_topic='readings', value_format='JSON', timestamp='ts');
CREATE STREAM alarms (dev STRING KEY, level BIGINT, codes ARRAY<INT>)
  WITH (kafka_topic='alarms', value_format='JSON');
CREATE TABLE devices (dev STRING PRIMARY KEY, model STRING, site INT)
  WITH (kafka_topic='devices', value_format='JSON');
CREATE SOURCE TABLE sites (id INT PRIMARY KEY, city STRING)
  WITH (kafka_topic='sites', value_format='JSON');
CREATE TABLE owners (device STRING PRIMARY KEY, person STRING)
  WITH (kafka_topic='owners', value_format='JSON');
CREATE TABLE peaks AS SELECT dev, MAX(watts) AS peak FROM readings
  WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY dev;
CREATE STREAM hours (dev STRING KEY, peak INT)
  WITH (kafka_topic='PEAKS', value_format='JSON', window_type='TUMBLING', window_size='1 HOUR');
"""


def run(script, catalog, settings=None):
    """Return the action of the script's last statement."""
    for statement in parse(Script("test.sql", script)):
        action = plan(statement, catalog, FUNCTIONS, settings or {})
        match action:
            case PutSource(source):
                catalog.sources[source.name] = source
            case RemoveSource(source):
                del catalog.sources[source.name]
            case PutType(name, None):
                del catalog.types[name]
            case PutType(name, type_):
                catalog.types[name] = type_
    return action


def plant():
    catalog = Catalog()
    run(PLANT, catalog)
    return catalog


def planned(script, settings=None):
    return run(script, plant(), settings)


def read_cases(path):
    """Return (script, *expectations) for each script that is followed by `--> ` lines."""
    cases = []
    for block in path.read_text().split("\n\n"):
        script, *expected = block.strip().split("\n--> ")
        if expected:
            cases.append((script, *expected))
    return cases

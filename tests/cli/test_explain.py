import ast

# Each name and literal holds "zq", and what would end a Python string or a format field.
ODD = """
CREATE STREAM `zq'1` (`zq"2{0}` STRING KEY, `zq\\3` STRUCT<`zq#4` INT>, zq5 STRING)
  WITH (kafka_topic='zq6', value_format='JSON');
CREATE TABLE zq7 (zq8 STRING PRIMARY KEY, zq9 MAP<STRING, INT>)
  WITH (kafka_topic='zq10', value_format='JSON');
CREATE TABLE zq11 AS
  SELECT `zq"2{0}`, SUM(`zq\\3`->`zq#4`) FILTER (WHERE zq5 LIKE '%zq12"%') AS `zq
13`, LATEST_BY_OFFSET(STRUCT(zq14 := TRANSFORM(ARRAY[zq5], zq15 => zq15 + 'zq16''}'))) AS zq17
  FROM `zq'1` LEFT JOIN zq7 ON `zq"2{0}` = zq8
  WINDOW TUMBLING (SIZE 1 DAY)
  WHERE zq5 NOT IN ('zq18', 'zq19\\') OR zq9['zq20'] = 1 OR REGEXP_EXTRACT('zq21', zq5) = 'zq22'
  GROUP BY `zq"2{0}`;
INSERT INTO `zq'1` VALUES ('k', STRUCT(`zq#4` := 3), 'zq12"');
"""


def loops(explained):
    return ast.unparse(ast.parse(explained[explained.index("\ndef ") :]))


def test_explain_shows_the_plan_and_a_loop_that_is_python(folder):
    folder.write(
        "q.sql",
        """CREATE STREAM r (dev STRING, watts INT) WITH (kafka_topic='r', value_format='JSON');
        CREATE TABLE peaks AS SELECT dev, MAX(watts) FROM r WHERE watts > 5 GROUP BY dev;""",
    )
    explained = folder.call("explain q.sql").stdout
    assert "CTAS_PEAKS" in explained
    assert "WATTS > 5" in explained
    assert "for row in rows:" in loops(explained)


def test_explain_refuses_wrong_sql(folder):
    folder.write("q.sql", "SELECT * FROM nothing EMIT CHANGES;")
    assert folder.call("explain q.sql", 2).stderr.startswith("q.sql:1:15: ")


def test_text_from_sql_never_enters_generated_source(folder):
    [row] = folder.run(ODD).rows
    assert (row["zq\n13"], row["ZQ17"]) == (3, {"ZQ14": ["zq12\"zq16'}"]})
    explained = folder.call("explain q.sql").stdout
    assert "zq" not in explained[explained.index("\ndef ") :].lower()

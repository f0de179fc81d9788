--@test: a subquery hands its key on, under its new name
CREATE STREAM r (dev STRING KEY, w INT) WITH (kafka_topic='r', value_format='JSON');
CREATE STREAM o AS WITH a AS (SELECT w * 2 AS v, dev AS name FROM r), b AS (SELECT * FROM a WHERE v > 2)
  SELECT name, v FROM b;
ASSERT STREAM o (name STRING KEY, v INT) WITH (kafka_topic='O', value_format='JSON');
INSERT INTO r VALUES ('a', 1);
INSERT INTO r VALUES ('b', 2);
ASSERT VALUES o (name, v) VALUES ('b', 4);

--@test: a stream whose key stays inside a subquery has no key
CREATE STREAM r (dev STRING KEY, w INT) WITH (kafka_topic='r', value_format='JSON');
CREATE STREAM o AS SELECT * FROM (SELECT w FROM r);
ASSERT STREAM o (w INT) WITH (kafka_topic='O', value_format='JSON');
INSERT INTO r VALUES ('a', 1);
ASSERT VALUES o (w) VALUES (1);

--@test: a table whose key stays inside a subquery keeps that key
CREATE STREAM r (dev STRING KEY, w INT) WITH (kafka_topic='r', value_format='JSON');
CREATE TABLE o AS SELECT n FROM (SELECT COUNT(*) AS n FROM r GROUP BY dev) WHERE n > 1;
INSERT INTO r VALUES ('a', 1);
INSERT INTO r VALUES ('a', 1);
ASSERT VALUES o (dev, n) VALUES ('a', 2);

--@test: EMIT FINAL reaches the window of a subquery
CREATE STREAM r (dev STRING KEY, w INT) WITH (kafka_topic='r', value_format='JSON');
CREATE TABLE o AS SELECT * FROM (
  SELECT dev, WINDOWSTART, SUM(w) AS total FROM r WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY dev
) WHERE WINDOWSTART = 0 EMIT FINAL;
INSERT INTO r (rowtime, dev, w) VALUES (1, 'a', 1);
INSERT INTO r (rowtime, dev, w) VALUES (2, 'a', 2);
INSERT INTO r (rowtime, dev, w) VALUES (5000, 'a', 4);
ASSERT VALUES o (dev, total) VALUES ('a', 3);

--@test: a name of WITH hides a stream, but not in its own query
CREATE STREAM r (w INT) WITH (kafka_topic='r', value_format='JSON');
CREATE STREAM o (w INT) WITH (kafka_topic='o', value_format='JSON');
INSERT INTO o WITH r AS (SELECT w + 1 AS w FROM r) SELECT w FROM r;
INSERT INTO r VALUES (1);
ASSERT VALUES o (w) VALUES (2);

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

--@test: a window needs no GROUP BY
CREATE STREAM r (w INT) WITH (kafka_topic='r', value_format='JSON');
CREATE TABLE o AS SELECT SUM(w) AS total FROM r WINDOW TUMBLING (SIZE 1 SECOND) EMIT FINAL;
INSERT INTO r (rowtime, w) VALUES (1, 1), (2, 2), (5000, 4);
ASSERT VALUES o (total) VALUES (3);

--@test: GROUP BY with no aggregate gives each group once
CREATE STREAM r (w INT) WITH (kafka_topic='r', value_format='DELIMITED');
CREATE TABLE o AS SELECT w FROM r GROUP BY w;
INSERT INTO r VALUES (1), (1), (2);
ASSERT VALUES o (w) VALUES (1);
ASSERT VALUES o (w) VALUES (2);

--@test: DISTINCT over a table keeps NULL, and deletes a value with its last row
CREATE TABLE t (id INT PRIMARY KEY, hall STRING) WITH (kafka_topic='t', value_format='JSON');
CREATE TABLE o AS SELECT DISTINCT hall FROM t;
INSERT INTO t VALUES (1, 'a'), (2, 'a'), (1, NULL), (2, 'b');
ASSERT VALUES o (hall) VALUES ('a');
ASSERT VALUES o (hall) VALUES (NULL);
ASSERT NULL VALUES o (hall) KEY ('a');
ASSERT VALUES o (hall) VALUES ('b');

--@test: the new words of the grammar are still names
CREATE STREAM union (all INT, with INT, recursive INT) WITH (kafka_topic='r', value_format='JSON');
CREATE STREAM o AS WITH recursive AS (SELECT all union, with FROM union union)
  SELECT union, with FROM recursive all UNION ALL SELECT recursive, all FROM union;
INSERT INTO union VALUES (1, 2, 3);
ASSERT VALUES o (union, with) VALUES (1, 2);
ASSERT VALUES o (union, with) VALUES (3, 1);

--@test: a record is compared with the only row of an aggregate
CREATE STREAM r (w INT) WITH (kafka_topic='r', value_format='JSON');
CREATE STREAM o AS SELECT w FROM r JOIN (SELECT MAX(w) AS top FROM r) ON w > top;
INSERT INTO r VALUES (2), (1), (3);
ASSERT VALUES o (w) VALUES (3);

--@test: a window finds the row of a table that held at its start
CREATE STREAM r (dev STRING, w INT) WITH (kafka_topic='r', value_format='JSON');
CREATE TABLE t (dev STRING PRIMARY KEY, hall STRING) WITH (kafka_topic='t', value_format='JSON');
CREATE TABLE sums AS SELECT dev, SUM(w) AS total FROM r WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY dev EMIT FINAL;
CREATE TABLE o AS SELECT s.dev AS dev, hall, total FROM sums s
  JOIN t FOR SYSTEM_TIME AS OF s.WINDOWSTART ON s.dev = t.dev;
INSERT INTO t (rowtime, dev, hall) VALUES (500, 'a', 'old'), (1500, 'a', 'new');
INSERT INTO r (rowtime, dev, w) VALUES (1600, 'a', 1), (1600, 'b', 1), (2000, 'a', 2), (3000, 'a', 3);
ASSERT VALUES o (dev, hall, total) VALUES ('a', 'old', 1);
ASSERT VALUES o (dev, hall, total) VALUES ('a', 'new', 2);

--@test: of two rows with one key and time, only the one that fails the rest of ON gets a NULL row
CREATE STREAM l (k INT, v INT) WITH (kafka_topic='l', value_format='JSON');
CREATE STREAM r (k INT, v INT) WITH (kafka_topic='r', value_format='JSON');
CREATE STREAM o AS SELECT l.v AS lv, r.v AS rv FROM l
  LEFT JOIN r WITHIN 1 SECOND GRACE PERIOD 0 SECONDS ON l.k = r.k AND l.v < r.v;
INSERT INTO l (rowtime, k, v) VALUES (10, 1, 1), (10, 1, 9);
INSERT INTO r (rowtime, k, v) VALUES (20, 1, 5), (5000, 2, 0);
ASSERT VALUES o (lv, rv) VALUES (1, 5);
ASSERT VALUES o (lv, rv) VALUES (9, NULL);

--@test: a union is inserted into a stream that has no key
CREATE STREAM r (dev STRING KEY, w INT) WITH (kafka_topic='r', value_format='JSON');
CREATE STREAM o (w INT, dev STRING) WITH (kafka_topic='o', value_format='JSON');
INSERT INTO o SELECT w, dev FROM r UNION ALL SELECT -w, dev FROM r;
INSERT INTO r VALUES ('a', 1);
ASSERT VALUES o (w, dev) VALUES (1, 'a');
ASSERT VALUES o (w, dev) VALUES (-1, 'a');

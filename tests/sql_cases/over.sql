--@test: a new row moves the rows below it down, and the last one leaves
CREATE STREAM bids (item STRING, price INT) WITH (kafka_topic='b', value_format='JSON');
CREATE TABLE top AS SELECT * FROM (
  SELECT item, price, ROW_NUMBER() OVER (PARTITION BY item ORDER BY price DESC) AS place FROM bids
) WHERE place <= 2;
ASSERT TABLE top (item STRING PRIMARY KEY, place BIGINT PRIMARY KEY, price INT) WITH (kafka_topic='TOP', value_format='JSON');
INSERT INTO bids VALUES ('a', 5), ('a', 3), ('a', 1), ('a', 9);
ASSERT VALUES top VALUES ('a', 1, 5);
ASSERT VALUES top VALUES ('a', 2, 3);
ASSERT VALUES top VALUES ('a', 1, 9);
ASSERT VALUES top VALUES ('a', 2, 5);

--@test: rows that tie share a rank, and their positions are deleted when they are beaten
CREATE STREAM bids (who STRING, price INT) WITH (kafka_topic='b', value_format='JSON');
CREATE TABLE top AS SELECT who FROM bids QUALIFY RANK() OVER (ORDER BY price DESC) = 1;
INSERT INTO bids VALUES ('a', 5), ('b', 5), ('c', 6);
ASSERT VALUES top (row_number, who) VALUES (1, 'a');
ASSERT VALUES top (row_number, who) VALUES (2, 'b');
ASSERT VALUES top (row_number, who) VALUES (1, 'c');
ASSERT NULL VALUES top (row_number) KEY (2);

--@test: when a table's row falls, one that was not shown moves up
CREATE TABLE t (id INT PRIMARY KEY, v INT) WITH (kafka_topic='t', value_format='JSON');
CREATE TABLE top AS SELECT id, ROW_NUMBER() OVER (ORDER BY v DESC) AS n FROM t QUALIFY n = 1;
INSERT INTO t VALUES (1, 10), (2, 7), (3, 8), (1, 0);
ASSERT VALUES top (n, id) VALUES (1, 1);
ASSERT VALUES top (n, id) VALUES (1, 3);

--@test: keep-last is a table, where the later of two rows with one time wins
CREATE STREAM r (dev STRING, v INT, ts BIGINT) WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
CREATE TABLE last AS SELECT dev, v FROM r QUALIFY ROW_NUMBER() OVER (PARTITION BY dev ORDER BY ts DESC) = 1;
INSERT INTO r VALUES ('a', 1, 2000), ('a', 2, 1000), ('a', 3, 2000);
ASSERT VALUES last VALUES ('a', 1);
ASSERT VALUES last VALUES ('a', 3);

--@test: keep-first is a stream, and waits out its grace for an earlier row
CREATE STREAM r (dev STRING, v INT, ts BIGINT) WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
CREATE STREAM first AS SELECT dev, v FROM r
  QUALIFY ROW_NUMBER() OVER (PARTITION BY dev ORDER BY ts GRACE PERIOD 5 SECONDS) = 1;
INSERT INTO r VALUES ('a', 1, 2000), ('a', 2, 1000), ('b', 3, 9000);
ASSERT VALUES first VALUES ('a', 2);

--@test: under EMIT FINAL, a window's top rows are written once, when it closes
CREATE STREAM r (dev STRING, ts BIGINT) WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
CREATE TABLE busiest AS SELECT dev, COUNT(*) AS n FROM r WINDOW TUMBLING (SIZE 10 SECONDS) GROUP BY dev
  QUALIFY ROW_NUMBER() OVER (PARTITION BY WINDOWSTART ORDER BY n DESC) = 1 EMIT FINAL;
INSERT INTO r VALUES ('a', 1000), ('b', 2000), ('b', 3000), ('c', 11000), ('a', 21000);
ASSERT VALUES busiest (dev, n) VALUES ('b', 2);
ASSERT VALUES busiest (dev, n) VALUES ('c', 1);

--@test: with no grace no row waits, and one that is too old gets NULL
CREATE STREAM r (v INT, ts BIGINT) WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
CREATE STREAM o AS SELECT v, SUM(v) OVER (ORDER BY ts ROWS 1 PRECEDING) AS s,
  COLLECT_LIST(v) OVER (ORDER BY ts RANGE INTERVAL '2' SECOND PRECEDING) AS seen,
  INCREASE(v) OVER (ORDER BY ts ROWS 1 PRECEDING) AS rise,
  INCREASE(v) OVER (ORDER BY ts) AS total FROM r;
INSERT INTO r VALUES (1, 1000), (2, 3000), (4, 2000), (8, 4000);
ASSERT VALUES o (v, s, seen) VALUES (1, 1, ARRAY[1]);
ASSERT VALUES o VALUES (2, 3, ARRAY[1, 2], 1, 1);
ASSERT VALUES o VALUES (4, NULL, NULL, NULL, NULL);
ASSERT VALUES o VALUES (8, 10, ARRAY[2, 8], 6, 7);

--@test: closed windows can be compared with the ones before them
CREATE STREAM r (dev STRING, ts BIGINT) WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
CREATE STREAM o AS SELECT dev, COUNT(*) - LAG(COUNT(*), 1, 0) OVER (PARTITION BY dev ORDER BY WINDOWEND) AS more
  FROM r WINDOW TUMBLING (SIZE 10 SECONDS) GROUP BY dev EMIT FINAL;
INSERT INTO r VALUES ('a', 1000), ('a', 2000), ('a', 11000), ('a', 21000);
ASSERT VALUES o VALUES ('a', 2);
ASSERT VALUES o VALUES ('a', -1);

--@test: the new words are still names
CREATE STREAM qualify (qualify INT, rank INT, range INT, rows INT) WITH (kafka_topic='r', value_format='JSON');
CREATE STREAM o AS SELECT qualify, rank, SUM(rows) OVER (PARTITION BY range ORDER BY ROWTIME) AS lead
  FROM qualify qualify WHERE qualify.qualify > 0 QUALIFY lead > 0;
INSERT INTO qualify VALUES (1, 2, 3, 4);
ASSERT VALUES o VALUES (1, 2, 4);

--@test: a query that stores rows cannot be replaced by one that reads other columns
--@expected.message: cannot be changed
CREATE STREAM r (a INT, b INT) WITH (kafka_topic='r', value_format='JSON');
CREATE TABLE o AS SELECT a FROM r QUALIFY RANK() OVER (ORDER BY a) = 1;
CREATE OR REPLACE TABLE o AS SELECT a, b FROM r QUALIFY RANK() OVER (ORDER BY a) = 1;

--@test: a row that changes but keeps its place is the only one written again
CREATE TABLE lots (id STRING PRIMARY KEY, size INT, price INT) WITH (kafka_topic='l', value_format='JSON');
CREATE TABLE top AS SELECT id, price, RANK() OVER (ORDER BY size DESC) AS place FROM lots QUALIFY place <= 2;
INSERT INTO lots VALUES ('a', 9, 1), ('b', 5, 1), ('c', 5, 1), ('d', 2, 1);
INSERT INTO lots VALUES ('c', 5, 7), ('d', 2, 8), ('a', 9, 6);
ASSERT VALUES top (id, price, place) VALUES ('a', 1, 1);
ASSERT VALUES top (id, price, place) VALUES ('b', 1, 2);
ASSERT VALUES top (id, price, place) VALUES ('c', 1, 2);
ASSERT VALUES top (id, price, place) VALUES ('c', 7, 2);
ASSERT VALUES top (id, price, place) VALUES ('a', 6, 1);

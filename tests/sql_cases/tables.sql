-- A row of a stream named x_gone has a null value, so it deletes its key from the table x.

--@test: a projection passes on updates and deletions
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE STREAM machines_gone (id INT KEY, nothing STRING)
  WITH (kafka_topic='machines', value_format='KAFKA');
CREATE TABLE doubled AS SELECT id, watts * 2 AS watts FROM machines;
INSERT INTO machines VALUES (1, 'north', 10), (1, 'north', 11);
INSERT INTO machines_gone (id) VALUES (1);
ASSERT VALUES doubled VALUES (1, 20);
ASSERT VALUES doubled VALUES (1, 22);
ASSERT NULL VALUES doubled KEY (1);

--@test: a row of nulls is not a deletion
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE TABLE copy AS SELECT * FROM machines;
INSERT INTO machines (id) VALUES (1);
ASSERT VALUES copy VALUES (1, NULL, NULL);

--@test: WHERE deletes a key only if its last row passed
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE TABLE hungry AS SELECT id, watts FROM machines WHERE watts > 50;
INSERT INTO machines (id, watts) VALUES (1, 10), (1, 60), (1, 20), (1, 30), (1, 70);
ASSERT VALUES hungry VALUES (1, 60);
ASSERT NULL VALUES hungry (id) KEY (1);
ASSERT VALUES hungry VALUES (1, 70);

--@test: an update retracts the old row, and a move updates the old group first
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE STREAM machines_gone (id INT KEY, nothing STRING)
  WITH (kafka_topic='machines', value_format='KAFKA');
CREATE TABLE halls AS SELECT hall, COUNT(*) AS n, SUM(watts) AS total FROM machines GROUP BY hall;
INSERT INTO machines VALUES (1, 'north', 10), (2, 'north', 5), (1, 'north', 30), (2, 'south', 5);
INSERT INTO machines_gone (id) VALUES (2);
ASSERT VALUES halls VALUES ('north', 1, 10);
ASSERT VALUES halls VALUES ('north', 2, 15);
ASSERT VALUES halls VALUES ('north', 2, 35);
ASSERT VALUES halls VALUES ('north', 1, 30);
ASSERT VALUES halls VALUES ('south', 1, 5);
ASSERT VALUES halls VALUES ('south', 0, 0);

--@test: HAVING removes an emptied group, which goes on accumulating
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE TABLE halls AS SELECT hall, COLLECT_LIST(watts) AS loads FROM machines
  GROUP BY hall HAVING COUNT(*) > 0;
INSERT INTO machines VALUES (1, 'north', 10), (1, NULL, 10), (2, 'north', 7);
ASSERT VALUES halls VALUES ('north', ARRAY[10]);
ASSERT NULL VALUES halls KEY ('north');
ASSERT VALUES halls VALUES ('north', ARRAY[7]);

--@test: NaN and infinity leave an aggregate with their rows
CREATE TABLE ratios (id INT PRIMARY KEY, a DOUBLE, b DOUBLE)
  WITH (kafka_topic='ratios', value_format='JSON');
CREATE TABLE gauges AS SELECT id, a / b AS v FROM ratios;
CREATE TABLE totals AS SELECT 1 AS k, SUM(v) AS total, AVG(v) AS mean, VAR_SAMP(v) AS spread,
  SUM_LIST(ARRAY[v]) AS listed, CORRELATION(v, id) AS r FROM gauges GROUP BY 1;
INSERT INTO ratios VALUES (1, 2, 1), (2, 1, 0), (3, -1, 0), (2, 4, 1), (3, 0, 0), (3, 6, 1);
ASSERT VALUES totals (total, mean) VALUES (2, 2);
ASSERT VALUES totals (total, mean, spread) VALUES (1e0 / 0, 1e0 / 0, 0e0 / 0);
ASSERT VALUES totals (total) VALUES (0e0 / 0);
ASSERT VALUES totals (total, listed) VALUES (-1e0 / 0, -1e0 / 0);
ASSERT VALUES totals (total, r) VALUES (0e0 / 0, 0e0 / 0);
ASSERT VALUES totals VALUES (1, 12, 4, 4, 12, 1);

--@test: an aggregate that cannot retract refuses a table
--@expected.message: SUMMARY cannot aggregate a table
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE TABLE peaks AS SELECT hall, SUMMARY(watts) AS s FROM machines GROUP BY hall;

--@test: a query that starts later begins with the rows that a table has
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
INSERT INTO machines VALUES (1, 'north', 20);
CREATE TABLE halls AS SELECT hall, SUM(watts) AS total FROM machines GROUP BY hall;
INSERT INTO machines VALUES (2, 'north', 1);
ASSERT VALUES halls VALUES ('north', 20);
ASSERT VALUES halls VALUES ('north', 21);

--@test: a key of several columns
CREATE TABLE bays (hall STRING PRIMARY KEY, bay INT PRIMARY KEY, watts INT)
  WITH (kafka_topic='bays', format='JSON');
CREATE TABLE halls AS SELECT hall, SUM(watts) AS total FROM bays GROUP BY hall;
INSERT INTO bays VALUES ('north', 1, 10), ('north', 2, 20), ('north', 1, 1);
ASSERT VALUES halls VALUES ('north', 10);
ASSERT VALUES halls VALUES ('north', 30);
ASSERT VALUES halls VALUES ('north', 21);

--@test: a SOURCE table is read-only
--@expected.message: read-only
CREATE SOURCE TABLE halls (id INT PRIMARY KEY, name STRING)
  WITH (kafka_topic='halls', value_format='JSON');
INSERT INTO halls VALUES (1, 'north');

--@test: an aggregate of a stream carries its highest time, and has no null group
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE TABLE counts AS SELECT id, COUNT(watts) AS n FROM readings GROUP BY id;
INSERT INTO readings (rowtime, id, watts) VALUES (9, 1, 5), (20, NULL, 5), (3, 1, NULL);
ASSERT VALUES counts (rowtime, id, n) VALUES (9, 1, 1);
ASSERT VALUES counts (rowtime, id, n) VALUES (9, 1, 1);

--@test: an aggregate with * or no argument reads ROWTIME
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE TABLE times AS SELECT id, MAX(*) AS newest, AVG() AS mean FROM readings GROUP BY id;
INSERT INTO readings (rowtime, id) VALUES (9, 1), (3, 1);
ASSERT VALUES times VALUES (1, 9, 9);
ASSERT VALUES times VALUES (1, 9, 6);

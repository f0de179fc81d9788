--@test: PARTITION BY moves the old key to the end of the value
CREATE STREAM readings (id INT KEY, hall STRING, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM by_hall AS SELECT * FROM readings PARTITION BY hall;
ASSERT STREAM by_hall (hall STRING KEY, watts INT, id INT) WITH (kafka_topic='BY_HALL');
INSERT INTO readings VALUES (1, 'north', 5), (2, NULL, 6);
ASSERT VALUES by_hall VALUES ('north', 5, 1);
ASSERT VALUES by_hall VALUES (NULL, 6, 2);

--@test: key columns are in the order of PARTITION BY, not of SELECT
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM keyed WITH (key_format='JSON') AS
  SELECT id, watts / 10 AS band, AS_VALUE(id) AS copy FROM readings PARTITION BY watts / 10, id;
ASSERT STREAM keyed (band INT KEY, id INT KEY, copy INT) WITH (format='JSON');
INSERT INTO readings VALUES (1, 57);
ASSERT VALUES keyed VALUES (5, 1, 1);

--@test: PARTITION BY NULL drops the key
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM loose AS SELECT id, watts FROM readings PARTITION BY NULL;
ASSERT STREAM loose (id INT, watts INT);

--@test: a persistent query must select its key
--@expected.message: must select ID
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM bare AS SELECT watts FROM readings;

--@test: pseudo-columns are read under an alias
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM placed AS
  SELECT id, rowtime AS t, rowpartition AS p, rowoffset AS o FROM readings;
INSERT INTO readings (rowtime, id) VALUES (70, 1), (60, 1);
ASSERT VALUES placed VALUES (1, 70, 0, 0);
ASSERT VALUES placed VALUES (1, 60, 0, 1);

--@test: TIMESTAMP on a sink restamps its rows, and drops those with no time
CREATE STREAM readings (id INT KEY, taken BIGINT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM stamped WITH (timestamp='taken') AS SELECT * FROM readings;
INSERT INTO readings (rowtime, id, taken) VALUES (1, 1, NULL), (2, 2, 5000);
ASSERT VALUES stamped (rowtime, id) VALUES (5000, 2);

--@test: a header column cannot be inserted
--@expected.message: header column
CREATE STREAM traced (v INT, trace BYTES HEADER('trace'))
  WITH (kafka_topic='traced', value_format='JSON');
INSERT INTO traced (v, trace) VALUES (1, TO_BYTES('a', 'utf8'));

--@test: sources on one topic read each other's bytes
CREATE STREAM cells (id INT KEY, name STRING, watts INT)
  WITH (kafka_topic='t', value_format='DELIMITED', value_delimiter='|');
CREATE STREAM lines (id INT KEY, line STRING) WITH (kafka_topic='t', value_format='KAFKA');
CREATE STREAM seen AS SELECT * FROM lines;
INSERT INTO cells VALUES (1, 'a|b', NULL);
ASSERT VALUES seen VALUES (1, '"a|b"|');

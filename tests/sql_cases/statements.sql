--@test: INSERT INTO merges streams
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM spare (id INT KEY, kilowatts INT)
  WITH (kafka_topic='spare', value_format='JSON');
CREATE STREAM merged AS SELECT * FROM readings;
INSERT INTO merged SELECT id, kilowatts * 1000 AS watts FROM spare;
INSERT INTO spare VALUES (2, 3);
INSERT INTO readings VALUES (1, 5);
ASSERT VALUES merged VALUES (2, 3000);
ASSERT VALUES merged VALUES (1, 5);

--@test: INSERT INTO needs the target's columns
--@expected.message: but READINGS has
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM spare (id INT KEY, kilowatts INT)
  WITH (kafka_topic='spare', value_format='JSON');
INSERT INTO readings SELECT * FROM spare;

--@test: CREATE OR REPLACE changes a filter and adds a column
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM high AS SELECT id, watts FROM readings WHERE watts > 10;
INSERT INTO readings VALUES (1, 5), (2, 50);
ASSERT VALUES high VALUES (2, 50);
CREATE OR REPLACE STREAM high AS SELECT id, watts, -watts AS fed FROM readings WHERE watts > 1;
INSERT INTO readings VALUES (1, 5);
ASSERT VALUES high VALUES (1, 5, -5);

--@test: CREATE OR REPLACE keeps the aggregates that stay, and adds others
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE TABLE totals AS SELECT id, SUM(watts) AS total FROM readings GROUP BY id;
INSERT INTO readings VALUES (1, 5);
ASSERT VALUES totals VALUES (1, 5);
CREATE OR REPLACE TABLE totals AS
  SELECT id, SUM(watts) AS total, COUNT(*) AS n FROM readings GROUP BY id;
INSERT INTO readings VALUES (1, 6), (2, 7);
ASSERT VALUES totals (id, total) VALUES (1, 11);
ASSERT VALUES totals VALUES (2, 7, 1);

--@test: CREATE OR REPLACE changes the filter of a windowed query
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE TABLE counts AS SELECT id, COUNT(*) AS n FROM readings
  WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY id;
INSERT INTO readings (rowtime, id, watts) VALUES (1, 1, 5);
CREATE OR REPLACE TABLE counts AS SELECT id, COUNT(*) AS n FROM readings
  WINDOW TUMBLING (SIZE 1 HOUR) WHERE watts > 10 GROUP BY id;
INSERT INTO readings (rowtime, id, watts) VALUES (2, 1, 5), (3, 1, 50);
ASSERT VALUES counts (rowtime, n) VALUES (1, 1);
ASSERT VALUES counts (rowtime, n) VALUES (3, 2);

--@test: CREATE OR REPLACE cannot remove a column
--@expected.error: io.confluent.ksql.util.KsqlException
--@expected.message: column WATTS INTEGER would be removed
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE OR REPLACE STREAM readings (id INT KEY, volts INT)
  WITH (kafka_topic='readings', value_format='JSON');

--@test: ALTER adds a column, and running queries go on as they were
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM copy AS SELECT * FROM readings;
ALTER STREAM readings ADD COLUMN volts INT;
ASSERT STREAM readings (id INT KEY, watts INT, volts INT);
INSERT INTO readings VALUES (1, 5, 230);
ASSERT VALUES copy VALUES (1, 5);

--@test: IF NOT EXISTS and IF EXISTS do nothing when there is nothing to do
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM IF NOT EXISTS readings (other STRING)
  WITH (kafka_topic='other', value_format='JSON');
DROP TABLE IF EXISTS missing;
DROP TYPE IF EXISTS missing;
ASSERT STREAM readings (id INT KEY, watts INT);
ASSERT NOT EXISTS TOPIC other;

--@test: a paused query catches up when it is resumed
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM merged (id INT KEY, watts INT)
  WITH (kafka_topic='merged', value_format='JSON');
INSERT INTO merged WITH (query_id='copier') SELECT * FROM readings;
PAUSE copier;
INSERT INTO readings VALUES (1, 5);
INSERT INTO merged VALUES (2, 6);
RESUME copier;
ASSERT VALUES merged VALUES (2, 6);
ASSERT VALUES merged VALUES (1, 5);

--@test: a terminated query writes no more
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM copy AS SELECT * FROM readings;
INSERT INTO readings VALUES (1, 5);
TERMINATE ALL;
INSERT INTO readings VALUES (2, 6);
ASSERT VALUES copy VALUES (1, 5);

--@test: DROP ends the query and forgets its state
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE TABLE counts AS SELECT id, COUNT(*) AS n FROM readings GROUP BY id;
INSERT INTO readings VALUES (1, 5);
DROP TABLE counts DELETE TOPIC;
SET 'auto.offset.reset' = 'latest';
CREATE TABLE counts AS SELECT id, COUNT(*) AS n FROM readings GROUP BY id;
INSERT INTO readings VALUES (1, 5);
ASSERT VALUES counts VALUES (1, 1);

--@test: a source that a query reads cannot be dropped
--@expected.message: READINGS is used by CSAS_COPY
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM copy AS SELECT * FROM readings;
DROP STREAM readings;

--@test: CREATE TYPE names a type, and its users outlive it
CREATE TYPE place AS STRUCT<hall STRING, bay INT>;
CREATE STREAM moves (route ARRAY<place>)
  WITH (kafka_topic='moves', value_format='JSON');
DROP TYPE place;
ASSERT STREAM moves (route ARRAY<STRUCT<hall STRING, bay INT>>);

--@test: a variable stands for a name, a literal or a part of a string
DEFINE limit = '10';
DEFINE sink = 'high';
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM ${sink} AS SELECT id, 'over ${limit}' AS note FROM readings WHERE watts > ${limit};
INSERT INTO readings VALUES (1, 10), (2, 11);
ASSERT VALUES high VALUES (2, 'over 10');

--@test: an undefined variable is an error
--@expected.error: ParseError
--@expected.message: variable sink is not defined
DEFINE sink = 'high';
UNDEFINE sink;
DROP STREAM ${sink};

--@test: SET holds until UNSET
SET 'ksql.output.topic.name.prefix' = 'plant-';
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE STREAM a AS SELECT * FROM readings;
UNSET 'ksql.output.topic.name.prefix';
CREATE STREAM b AS SELECT * FROM readings;
ASSERT TOPIC 'plant-A';
ASSERT TOPIC B WITH (partitions=1);

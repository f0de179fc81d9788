-- Each script is followed by the text that its error points at, and words of its cause or fix.

-- Declarations

CREATE STREAM readings (a INT) WITH (kafka_topic='s', value_format='JSON');
--> readings
--> already exists

CREATE STREAM s WITH (kafka_topic='s', value_format='JSON');
--> s
--> has no columns

CREATE STREAM s (a INT, a INT) WITH (kafka_topic='s', value_format='JSON');
--> a
--> already is a column A

CREATE STREAM s (rowtime BIGINT) WITH (kafka_topic='s', value_format='JSON');
--> rowtime
--> pseudo-column

CREATE STREAM s (a INT PRIMARY KEY) WITH (kafka_topic='s', value_format='JSON');
--> a INT PRIMARY KEY
--> Write A INTEGER KEY

CREATE TABLE s (a INT) WITH (kafka_topic='s', value_format='JSON');
--> s
--> no primary key

CREATE STREAM s (a INT HEADER('x')) WITH (kafka_topic='s', value_format='JSON');
--> INT
--> Declare A as BYTES

CREATE STREAM s (a BYTES HEADER('x'), b BYTES HEADER('x')) WITH (kafka_topic='s',
  value_format='JSON');
--> b BYTES HEADER('x')
--> earlier column

CREATE STREAM s (a INT) WITH (value_format='JSON');
--> s
--> KAFKA_TOPIC='s'

CREATE STREAM s (a INT) WITH (kafka_topic='s', value_format='JSON', partitons=2);
--> partitons=2
--> Did you mean PARTITIONS?

CREATE STREAM s (a INT) WITH (kafka_topic='s', value_format='JSON', partitions=0);
--> partitions=0
--> 1 or more

CREATE STREAM s (a INT) WITH (kafka_topic='s', value_format='JSON', value_schema_id=1);
--> value_schema_id=1
--> JSON format has no use for VALUE_SCHEMA_ID

CREATE STREAM s (a INT KEY) WITH (kafka_topic='s', value_format='JSON', window_type='HOPPING');
--> window_type='HOPPING'
--> needs a size

CREATE STREAM s (a INT) WITH (kafka_topic='s', value_format='JSON', window_type='SESSION');
--> window_type='SESSION'
--> needs a key column

CREATE TYPE string AS INT;
--> string
--> built-in type

DROP TYPE gone;
--> gone
--> no custom type GONE

DROP TABLE readings;
--> readings
--> Write DROP STREAM

DROP TABLE sites DELETE TOPIC;
--> sites
--> cannot be deleted

-- Formats

CREATE STREAM s (a INT) WITH (kafka_topic='s');
--> s
--> VALUE_FORMAT='JSON'

CREATE STREAM s WITH (kafka_topic='s', format='avro');
--> format='avro'
--> no Schema Registry to ask

CREATE TABLE t (a INT) WITH (kafka_topic='s', format='protobuf');
--> format='protobuf'
--> No key columns are listed

CREATE STREAM s (a ARRAY<ARRAY<INT>>) WITH (kafka_topic='s', value_format='protobuf');
--> value_format='protobuf'
--> PROTOBUF format cannot hold value column A

CREATE STREAM s (a MAP<INT, INT>) WITH (kafka_topic='s', value_format='avro');
--> value_format='avro'
--> In AVRO a map's keys are strings

CREATE STREAM s (a INT) WITH (kafka_topic='s', value_format='protobuf', wrap_single_value=false);
--> wrap_single_value=false
--> always wraps

CREATE STREAM s (a INT) WITH (kafka_topic='s', value_format='avro', value_schema_full_name='a b');
--> value_schema_full_name='a b'
--> cannot be the name of a schema

CREATE STREAM s (a INT) WITH (kafka_topic='s', format='JSN');
--> format='JSN'
--> Did you mean JSON?

CREATE STREAM s (a INT) WITH (kafka_topic='s', value_format='JSON', format='JSON');
--> value_format='JSON'
--> sets both

CREATE STREAM s (a INT) WITH (kafka_topic='s', value_format='JSON', value_delimiter='|');
--> value_delimiter='|'
--> JSON has no delimiter

CREATE STREAM s (a ARRAY<MAP<INT, INT>>) WITH (kafka_topic='s', value_format='JSON');
--> value_format='JSON'
--> keys are strings

CREATE STREAM s (a INT, b INT) WITH (kafka_topic='s', value_format='JSON', wrap_single_value=false);
--> wrap_single_value=false
--> there are 2

CREATE STREAM s WITH (value_format='DELIMITED') AS SELECT * FROM readings;
--> value_format='DELIMITED'
--> cannot hold value column AT

CREATE TABLE t AS SELECT dev, ts, COUNT(*) FROM readings GROUP BY dev, ts;
--> t
--> KEY_FORMAT='JSON'

CREATE STREAM s WITH (format='JSON') AS SELECT * FROM readings PARTITION BY MAP(dev := 1);
--> format='JSON'
--> cannot hold a map

-- Time

CREATE STREAM s (ts BIGINT) WITH (kafka_topic='s', value_format='JSON', timestamp='tz');
--> timestamp='tz'
--> The columns are TS

CREATE STREAM s (ts INT) WITH (kafka_topic='s', value_format='JSON', timestamp='ts');
--> timestamp='ts'
--> TIMESTAMP_UNIT

CREATE STREAM s (ts BIGINT) WITH (kafka_topic='s', value_format='JSON', timestamp='ts->x');
--> timestamp='ts->x'
--> has no field x

CREATE STREAM s (ts BIGINT) WITH (kafka_topic='s', value_format='JSON', timestamp_unit='SECONDS');
--> timestamp_unit='SECONDS'
--> without TIMESTAMP

CREATE STREAM s (ts BIGINT) WITH (kafka_topic='s', value_format='JSON', timestamp='ts',
  timestamp_format='yyyy');
--> timestamp_format='yyyy'
--> TS is BIGINT

CREATE STREAM s (ts STRING) WITH (kafka_topic='s', value_format='JSON', timestamp='ts',
  timestamp_format='bb');
--> timestamp_format='bb'
--> not a valid pattern

CREATE STREAM s (ts STRING) WITH (kafka_topic='s', value_format='JSON', timestamp='ts',
  timestamp_zone='Mars/Base');
--> timestamp_zone='Mars/Base'
--> no time zone

CREATE STREAM s (a INT) WITH (kafka_topic='s', value_format='JSON', max_future='soon');
--> max_future='soon'
--> length of time

CREATE TABLE s (a INT PRIMARY KEY) WITH (kafka_topic='s', value_format='JSON', deduplicate_by='a');
--> deduplicate_by='a'
--> is for streams

-- Changing a source

ALTER STREAM readings ADD COLUMN watts INT;
--> watts
--> already is a column

ALTER TABLE peaks ADD COLUMN low INT;
--> peaks
--> CREATE OR REPLACE TABLE

ALTER TABLE sites ADD COLUMN zip INT;
--> sites
--> SOURCE table

CREATE STREAM s (a INT) WITH (kafka_topic='s', format='KAFKA');
ALTER STREAM s ADD COLUMN b INT;
--> ALTER STREAM s ADD COLUMN b INT
--> holds one column

CREATE STREAM s (a INT, b INT) WITH (kafka_topic='s', value_format='JSON');
CREATE OR REPLACE STREAM s (b INT, a INT) WITH (kafka_topic='s', value_format='JSON');
--> s
--> column A INTEGER would be removed, moved

CREATE STREAM s (a INT) WITH (kafka_topic='s', value_format='JSON');
CREATE OR REPLACE STREAM s (a INT, k INT KEY) WITH (kafka_topic='s', value_format='JSON');
--> s
--> its key columns

CREATE STREAM s AS SELECT * FROM alarms;
CREATE OR REPLACE STREAM s WITH (kafka_topic='x') AS SELECT * FROM alarms;
--> s
--> its topic

-- Names and projections

SELECT * FROM reading EMIT CHANGES;
--> reading
--> Did you mean READINGS?

SELECT wats FROM readings EMIT CHANGES;
--> wats
--> Did you mean WATTS?

SELECT `watts` FROM readings EMIT CHANGES;
--> `watts`
--> Write `WATTS`

SELECT readings.watts FROM readings r EMIT CHANGES;
--> readings.watts
--> Use its alias, R

SELECT at.hall FROM readings EMIT CHANGES;
--> at.hall
--> AT->field

SELECT ts + 1 AS next FROM readings WHERE next > 1 EMIT CHANGES;
--> next
--> Repeat ts + 1

SELECT ABS(wats) AS wats FROM readings EMIT CHANGES;
--> wats
--> Did you mean WATTS?

SELECT watts, ts AS watts FROM readings EMIT CHANGES;
--> ts AS watts
--> two columns called WATTS

SELECT NULL AS nothing FROM readings EMIT CHANGES;
--> NULL AS nothing
--> CAST(NULL AS

SELECT watts->* FROM readings EMIT CHANGES;
--> watts->*
--> needs a STRUCT

SELECT ts AS rowtime FROM readings EMIT CHANGES;
--> ts AS rowtime
--> pseudo-column

CREATE STREAM s AS SELECT dev, rowtime FROM readings;
--> rowtime
--> pseudo-column

CREATE STREAM s AS SELECT watts FROM readings;
--> watts
--> must select DEV

CREATE STREAM s AS SELECT dev, dev AS copy, ts FROM readings;
--> dev AS copy
--> AS_VALUE

CREATE STREAM s AS SELECT dev FROM readings;
--> dev
--> no value columns

CREATE STREAM s AS SELECT * FROM devices;
--> s
--> gives a table

CREATE TABLE t AS SELECT * FROM readings;
--> t
--> gives a stream

CREATE STREAM s AS SELECT * FROM alarms LIMIT 1;
--> SELECT * FROM alarms LIMIT 1
--> cannot have a LIMIT

CREATE STREAM s WITH (kafka_topic='alarms') AS SELECT * FROM alarms;
--> kafka_topic='alarms'
--> its own output

SELECT * FROM devices PARTITION BY site EMIT CHANGES;
--> site
--> key of a table

SELECT * FROM readings PARTITION BY ts, readings.ts EMIT CHANGES;
--> readings.ts
--> twice

SELECT EXPLODE(ARRAY[site]) FROM devices EMIT CHANGES;
--> EXPLODE(ARRAY[site])
--> one row for each key

SELECT level FROM alarms WHERE EXPLODE(codes) > 1 EMIT CHANGES;
--> EXPLODE(codes)
--> cannot be used in WHERE

-- Inserts

INSERT INTO devices SELECT * FROM owners;
--> devices
--> is a table

INSERT INTO alarms SELECT dev, ts FROM readings;
--> SELECT dev, ts FROM readings
--> but ALARMS has (DEV STRING KEY, LEVEL

INSERT INTO alarms SELECT dev, 'x' AS level, ARRAY[1] AS codes FROM readings;
--> 'x' AS level
--> CAST(... AS BIGINT)

INSERT INTO sites VALUES (1, 'Ulm');
--> sites
--> read-only

INSERT INTO devices (model) VALUES ('x');
--> 'x'
--> cannot be NULL

INSERT INTO devices VALUES ('a', 'x');
--> 'a'
--> 2 values for 3 columns

INSERT INTO alarms (rowoffset) VALUES (1);
--> rowoffset
--> cannot be given ROWOFFSET

INSERT INTO alarms (dev) VALUES (press);
--> press
--> single quotes

INSERT INTO hours VALUES ('a', 1);
--> 'a'
--> has no window

-- Aggregates

SELECT dev, COUNT(*) FROM readings GROUP BY 1 EMIT CHANGES;
--> dev
--> is a constant

SELECT ts + COUNT(*) FROM readings GROUP BY dev EMIT CHANGES;
--> ts + COUNT(*)
--> TS is neither in GROUP BY

SELECT COUNT(*) FROM readings GROUP BY dev HAVING watts > 1 EMIT CHANGES;
--> watts > 1
--> WATTS is neither

SELECT SUM(MAX(watts)) FROM readings GROUP BY dev EMIT CHANGES;
--> MAX(watts)
--> arguments of an aggregate

SELECT COUNT(*) FROM readings WHERE SUM(watts) > 1 GROUP BY dev EMIT CHANGES;
--> SUM(watts)
--> HAVING

SELECT SUMMARY(ROWTIME) FROM devices GROUP BY model EMIT CHANGES;
--> SUMMARY(ROWTIME)
--> cannot aggregate a table

SELECT QUALITY(1000) FROM readings GROUP BY dev EMIT CHANGES;
--> QUALITY(1000)
--> window

SELECT ABS(watts) FILTER (WHERE ts > 0) FROM readings EMIT CHANGES;
--> ABS(watts) FILTER (WHERE ts > 0)
--> is for aggregates

SELECT COUNT(*) FROM alarms GROUP BY dev EMIT FINAL;
--> SELECT COUNT(*) FROM alarms GROUP BY dev EMIT FINAL
--> no WINDOW

-- LAG

SELECT ts FROM readings WHERE LAG(ts) OVER () > 1 EMIT CHANGES;
--> LAG(ts) OVER ()
--> subquery

SELECT LAG(site) OVER () FROM devices EMIT CHANGES;
--> LAG(site) OVER ()
--> needs a stream

SELECT LAG(ts, watts) OVER () FROM readings EMIT CHANGES;
--> watts
--> constant whole number

SELECT LAG(ts, 1, dev) OVER () FROM readings EMIT CHANGES;
--> dev
--> CAST the default

SELECT SUM(ts) OVER () FROM readings EMIT CHANGES;
--> SUM(ts) OVER ()
--> Write ORDER BY ROWTIME

SELECT RANK() OVER (ORDER BY watts) FROM readings EMIT CHANGES;
--> RANK() OVER (ORDER BY watts)
--> needs a limit

SELECT COUNT(*) OVER (ORDER BY ROWTIME) FROM devices EMIT CHANGES;
--> COUNT(*) OVER (ORDER BY ROWTIME)
--> needs a stream

SELECT ABS(ts) OVER (ORDER BY ROWTIME) FROM readings EMIT CHANGES;
--> ABS(ts) OVER (ORDER BY ROWTIME)
--> ABS is not one

SELECT ts FROM readings WHERE RANK() OVER (ORDER BY ts) < 3 EMIT CHANGES;
--> RANK() OVER (ORDER BY ts)
--> use QUALIFY

SELECT MAX(RANK() OVER (ORDER BY ts)) OVER (ORDER BY ts) FROM readings;
--> RANK() OVER (ORDER BY ts)
--> another call with OVER

SELECT COUNT(*) OVER (ORDER BY dev RANGE 3 PRECEDING) FROM readings;
--> RANGE 3 PRECEDING
--> which that distance can measure

-- Windows

SELECT MIN(windowstart) FROM readings WINDOW SESSION (1 HOUR) GROUP BY dev EMIT CHANGES;
--> windowstart
--> outside any aggregate

SELECT COUNT(*) FROM peaks WINDOW TUMBLING (SIZE 1 DAY) GROUP BY windowstart EMIT CHANGES;
--> windowstart
--> GROUP BY cannot read

SELECT COUNT(*) FROM peaks GROUP BY dev EMIT CHANGES;
--> peaks
--> needs a WINDOW

-- Joins

SELECT dev FROM readings r JOIN devices d ON r.dev = d.dev EMIT CHANGES;
--> dev
--> Write R.DEV or D.DEV

SELECT * FROM devices d JOIN alarms a ON d.dev = a.dev EMIT CHANGES;
--> alarms a
--> Put the stream first

SELECT * FROM readings r JOIN devices d ON r.dev = model EMIT CHANGES;
--> r.dev = model
--> Compare D.DEV

SELECT * FROM readings r JOIN sites ON r.dev = id EMIT CHANGES;
--> r.dev = id
--> Cannot compare

SELECT * FROM readings JOIN sites ON watts > id EMIT CHANGES;
--> watts > id
--> whole primary key

SELECT * FROM readings JOIN sites ON 7 = id EMIT CHANGES;
--> 7 = id
--> whole primary key

SELECT * FROM readings JOIN sites ON ts = watts EMIT CHANGES;
--> ts = watts
--> whole primary key

SELECT * FROM readings FULL JOIN sites ON watts = id EMIT CHANGES;
--> FULL JOIN sites ON watts = id
--> cannot be a FULL join

SELECT * FROM hours JOIN owners ON dev = device EMIT CHANGES;
--> owners
--> windows of 1 HOUR

CREATE TABLE t AS SELECT d.dev, person FROM devices d FULL JOIN owners ON dev = device;
--> d.dev
--> must select ROWKEY

CREATE TABLE t AS SELECT model, person FROM devices d JOIN owners o ON dev = device;
--> model
--> D.DEV or O.DEVICE

CREATE TABLE a WITH (partitions=2) AS SELECT * FROM devices;
CREATE TABLE b WITH (partitions=3) AS SELECT * FROM owners;
SELECT * FROM a JOIN b ON dev = device EMIT CHANGES;
--> b
--> PARTITIONS=2

-- Pull queries

SELECT dev FROM readings ORDER BY 2;
--> 2
--> from 1 to 1

SELECT dev FROM readings ORDER BY 'dev';
--> 'dev'
--> a column's number

SELECT dev FROM readings ORDER BY ARRAY[dev];
--> ARRAY[dev]
--> no order

SELECT DISTINCT dev FROM readings ORDER BY ROWTIME;
--> ROWTIME
--> only sort by what is selected

SELECT dev FROM readings ORDER BY dev DESC EMIT CHANGES;
--> dev DESC
--> keeps running

SELECT dev;
--> dev
--> has no FROM

SELECT * LIMIT 1;
--> *
--> needs FROM

SELECT 1 FROM readings a JOIN readings b ON a.dev < b.dev;
--> a.dev < b.dev
--> needs an equality

SELECT dev, COUNT(*) FROM readings;
--> dev
--> neither in GROUP BY nor inside an aggregate

SELECT ts FROM readings WHERE rowoffset > 1;
--> SELECT ts FROM readings WHERE rowoffset > 1
--> cannot read ROWOFFSET

SELECT dev FROM readings UNION ALL SELECT dev, ts FROM readings EMIT CHANGES;
--> SELECT dev, ts FROM readings
--> same number of columns

SELECT dev FROM readings UNION ALL SELECT ts FROM readings EMIT CHANGES;
--> SELECT ts FROM readings
--> CAST

SELECT dev FROM readings UNION ALL SELECT dev FROM devices EMIT CHANGES;
--> SELECT dev FROM devices
--> only streams, or only tables

SELECT * FROM (SELECT dev FROM readings LIMIT 1) EMIT CHANGES;
--> SELECT dev FROM readings LIMIT 1
--> cannot have a LIMIT

SELECT dev FROM (SELECT watts FROM readings) EMIT CHANGES;
--> dev
--> Select it in the subquery

SELECT * FROM peaks a JOIN peaks b ON a.dev = b.dev EMIT CHANGES;
--> a.dev = b.dev
--> AND A.WINDOWSTART = B.WINDOWSTART

SELECT * FROM readings r JOIN peaks p ON r.dev = p.dev EMIT CHANGES;
--> peaks p
--> EMIT FINAL

SELECT * FROM readings r JOIN alarms a ON r.dev < a.dev EMIT CHANGES;
--> r.dev < a.dev
--> needs an equality

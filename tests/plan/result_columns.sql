-- Each query is followed by its columns. A + marks those that show the key.

-- Names

SELECT watts + 1, ts, ABS(watts), at->hall, at->hall FROM readings EMIT CHANGES;
--> KSQL_COL_0, TS, KSQL_COL_1, HALL, HALL_1

CREATE STREAM a AS SELECT dev, ts + 1 FROM readings;
SELECT ksql_col_0 + 1 FROM a EMIT CHANGES;
--> KSQL_COL_1

SELECT at->*, rowtime FROM readings EMIT CHANGES;
--> HALL, BAY, ROWTIME

CREATE STREAM made AS SELECT ts, dev AS device, AS_VALUE(dev) AS dev FROM readings;
--> +DEVICE, TS, DEV

CREATE STREAM made AS SELECT dev, EXPLODE(codes) FROM alarms;
--> +DEV, KSQL_COL_0

-- Windowed sources

SELECT * FROM peaks;
--> +DEV, WINDOWSTART, WINDOWEND, PEAK

CREATE TABLE made AS SELECT * FROM peaks WHERE peak > 1;
--> +DEV, PEAK

SELECT windowstart, COUNT(*) FROM readings WINDOW SESSION (1 HOUR) GROUP BY dev EMIT FINAL LIMIT 2;
--> WINDOWSTART, KSQL_COL_0

-- New keys

CREATE STREAM made AS SELECT * FROM readings PARTITION BY watts;
--> +WATTS, TS, AT, DEV

CREATE STREAM made AS SELECT * FROM readings PARTITION BY at->hall;
--> +HALL, TS, WATTS, AT, DEV

CREATE STREAM made AS SELECT *, level + 1 AS next FROM alarms PARTITION BY level + 1;
--> +NEXT, LEVEL, CODES, DEV

CREATE STREAM made AS SELECT * FROM alarms PARTITION BY NULL;
--> LEVEL, CODES, DEV

CREATE TABLE made WITH (key_format='JSON') AS SELECT COUNT(*), ts, dev FROM readings GROUP BY dev,
  ts;
--> +DEV, +TS, KSQL_COL_0

CREATE TABLE made AS SELECT ts / 10, ts / 10 + COUNT(*) FROM readings GROUP BY ts / 10;
--> +KSQL_COL_0, KSQL_COL_1

SELECT TRANSFORM(codes, c => c + 1) AS next, COUNT(*) AS n FROM alarms GROUP BY TRANSFORM(codes, c
  => c + 1) EMIT CHANGES;
--> +NEXT, N

-- Joins

CREATE STREAM made AS SELECT * FROM alarms a JOIN devices d ON a.dev = d.dev;
--> +A_DEV, A_LEVEL, A_CODES, D_DEV, D_MODEL, D_SITE

CREATE STREAM made AS SELECT d.dev, d.model FROM alarms a LEFT JOIN devices d ON a.dev = d.dev;
--> +D_DEV, MODEL

SELECT d.dev, d.model FROM alarms a LEFT JOIN devices d ON a.dev = d.dev EMIT CHANGES;
--> D_DEV, MODEL

CREATE STREAM made AS SELECT id, level FROM alarms JOIN sites ON level + 1 = id;
--> +ID, LEVEL

CREATE TABLE made AS SELECT * FROM devices d FULL JOIN owners o ON dev = device;
--> +ROWKEY, D_DEV, D_MODEL, D_SITE, O_DEVICE, O_PERSON

CREATE STREAM made AS SELECT rowkey AS k, ts FROM readings JOIN alarms WITHIN 1 HOUR ON ts + 1 =
  level + 1;
--> +K, TS

CREATE TABLE made AS SELECT id, dev, city FROM devices JOIN sites ON site = id;
--> +DEV, ID, CITY

CREATE TABLE made AS SELECT device, city FROM devices JOIN sites ON site = id JOIN owners ON dev =
  device;
--> +DEVICE, CITY

CREATE TABLE wide (k BIGINT PRIMARY KEY) WITH (kafka_topic='s', value_format='JSON');
SELECT k, city FROM readings JOIN wide ON watts = k JOIN sites ON watts = id EMIT CHANGES;
--> +K, CITY

CREATE STREAM made AS SELECT a.dev, id FROM alarms a JOIN owners ON a.dev = device JOIN sites ON
  level = id;
--> +ID, DEV

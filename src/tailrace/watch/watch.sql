-- What `tailrace watch` runs. Times are epoch milliseconds.

CREATE OR REPLACE STREAM signals (
  device STRING KEY, signal STRING, value DOUBLE, text STRING, timed_by STRING
) WITH (kafka_topic = 'signals', value_format = 'JSON', retention_ms = 604800000);

-- period_ms is NULL for a signal with no rhythm, such as one that reports on change.
CREATE OR REPLACE TABLE signals_latest WITH (key_format = 'JSON') AS
SELECT device, signal,
       LATEST_BY_TIME(value, FALSE) AS value,
       LATEST_BY_TIME(text, FALSE) AS text,
       MAX(ROWTIME) AS at,
       LATEST_BY_TIME(timed_by, FALSE) AS timed_by,
       RHYTHM(*) AS period_ms
FROM signals GROUP BY device, signal EMIT CHANGES;

-- A bucket has a row from its first value on, and none if it has no value. expected is the count
-- of the whole bucket at the signal's rhythm, and quality is n / expected, at most 1. Both are NULL
-- for a signal with no rhythm.
CREATE OR REPLACE TABLE signals_5m WITH (key_format = 'JSON') AS
SELECT device, signal,
       COUNT(*) AS n, MIN(value) AS lo, MAX(value) AS hi, AVG(value) AS mean,
       LATEST_BY_TIME(value) AS last,
       EXPECTED_COUNT(*) AS expected,
       CAST(COUNT(*) AS DOUBLE) / EXPECTED_COUNT(*) AS quality
FROM signals WINDOW TUMBLING (SIZE 5 MINUTES, RETENTION 90 DAYS, GRACE PERIOD 89 DAYS)
GROUP BY device, signal EMIT CHANGES;

CREATE OR REPLACE TABLE signals_1h WITH (key_format = 'JSON') AS
SELECT device, signal,
       COUNT(*) AS n, MIN(value) AS lo, MAX(value) AS hi, AVG(value) AS mean,
       LATEST_BY_TIME(value) AS last,
       EXPECTED_COUNT(*) AS expected,
       CAST(COUNT(*) AS DOUBLE) / EXPECTED_COUNT(*) AS quality
FROM signals WINDOW TUMBLING (SIZE 1 HOUR, GRACE PERIOD 36500 DAYS)
GROUP BY device, signal EMIT CHANGES;

CREATE OR REPLACE ALERT device_offline ON signals BY device WHERE signal = 'online' WHEN value = 0
WITH (message = '{device} is offline');

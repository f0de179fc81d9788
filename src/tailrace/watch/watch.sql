-- What `tailrace watch` runs at each start. Times are in epoch milliseconds.

-- Every value, for 7 days. One with the time and the value of an earlier one is a repeat.
CREATE OR REPLACE STREAM signals (
  device STRING KEY, signal STRING, value DOUBLE, text STRING, timed_by STRING
) WITH (
  kafka_topic = 'signals', value_format = 'SIGNALS',
  series_by = 'device, signal', max_series = 100000,
  deduplicate_by = '*', deduplicate_for = '7 DAYS', retention_ms = 604800000
);

-- The newest value of each signal. period_ms is NULL for a signal that has no rhythm, such as one
-- that reports on change.
--
-- EVERY saves the work of a row for each value. A pull query still sees all values that have come.
CREATE OR REPLACE TABLE signals_latest WITH (key_format = 'JSON') AS
SELECT device, signal,
       LATEST_BY_TIME(value, FALSE) AS value,
       LATEST_BY_TIME(text, FALSE) AS text,
       MAX(ROWTIME) AS at,
       LATEST_BY_TIME(timed_by, FALSE) AS timed_by,
       RHYTHM(*) AS period_ms
FROM signals GROUP BY device, signal
EMIT CHANGES EVERY 5 SECONDS;

-- A bucket has a row from its first value on, so a gap has no rows. expected is the count of the
-- whole bucket at the signal's rhythm, and quality is n / expected. Both are NULL for a signal that
-- has no rhythm. A value that comes late still counts, for as long as its bucket is kept.
CREATE OR REPLACE TABLE signals_5m WITH (key_format = 'JSON') AS
SELECT device, signal,
       COUNT(*) AS n, MIN(value) AS lo, MAX(value) AS hi, AVG(value) AS mean,
       LATEST_BY_TIME(value) AS last,
       EXPECTED_COUNT(*) AS expected,
       CAST(COUNT(*) AS DOUBLE) / EXPECTED_COUNT(*) AS quality
FROM signals WINDOW TUMBLING (SIZE 5 MINUTES, RETENTION 90 DAYS, REVISE FOR 90 DAYS)
GROUP BY device, signal
EMIT CHANGES EVERY 5 MINUTES;

-- The same by the hour, for good. It reads the values, and so takes those of any age.
CREATE OR REPLACE TABLE signals_1h WITH (key_format = 'JSON') AS
SELECT device, signal,
       COUNT(*) AS n, MIN(value) AS lo, MAX(value) AS hi, AVG(value) AS mean,
       LATEST_BY_TIME(value) AS last,
       EXPECTED_COUNT(*) AS expected,
       CAST(COUNT(*) AS DOUBLE) / EXPECTED_COUNT(*) AS quality
FROM signals WINDOW TUMBLING (SIZE 1 HOUR, REVISE FOR 36500 DAYS)
GROUP BY device, signal
EMIT CHANGES EVERY 5 MINUTES;

-- A Sparkplug death, or a last will.
CREATE OR REPLACE ALERT device_offline ON signals BY device WHERE signal = 'online' WHEN value = 0
WITH (message = '{device} is offline');

-- A device may be silent for three periods of its fastest signal, and a little more. One with no
-- rhythm is not watched, and nor is one that has said it is offline.
CREATE OR REPLACE ALERT device_silent ON signals_latest BY device
WHEN SILENT FOR (CASE WHEN signal = 'online' AND value = 0 THEN 0 ELSE 3 * period_ms + 7000 END)
WITH (message = '{device} has stopped sending');

-- Five-minute temperatures for each machine, from the readings that sensors.py prints.

CREATE STREAM readings (machine VARCHAR KEY, taken_at VARCHAR, celsius DOUBLE) WITH (
  KAFKA_TOPIC = 'readings',
  VALUE_FORMAT = 'JSON',
  TIMESTAMP = 'taken_at',                -- Windows go by when a reading was taken, not received.
  DEDUPLICATE_BY = 'machine, taken_at'   -- A reading that was sent twice counts once.
);

SELECT
  machine,
  FORMAT_TIMESTAMP(FROM_UNIXTIME(WINDOWSTART), 'HH:mm') AS since,
  COUNT(*) AS readings,
  QUALITY(5000)->MISSING_COUNT AS missing,   -- One is expected every 5,000 ms.
  ROUND(AVG(celsius), 1) AS mean,
  MAX(celsius) AS peak,
  COUNT(*) FILTER (WHERE celsius > 200) AS too_hot
FROM readings
-- A window waits 30 seconds for stragglers. Any that come later are counted and logged.
WINDOW TUMBLING (SIZE 5 MINUTES, GRACE PERIOD 30 SECONDS)
GROUP BY machine
EMIT FINAL;

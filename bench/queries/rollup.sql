CREATE STREAM readings (device_id BIGINT, create_ts VARCHAR, temperature DOUBLE, power_watt INT)
  WITH (KAFKA_TOPIC='readings', PARTITIONS=3, KEY_FORMAT='JSON', VALUE_FORMAT='JSON',
        TIMESTAMP='CREATE_TS', TIMESTAMP_FORMAT='yyyy-MM-dd''T''HH:mm:ss.SSS');

CREATE TABLE per_minute AS
SELECT device_id, COUNT(*) AS n,
       MIN(temperature) AS low, MAX(temperature) AS high, AVG(temperature) AS average
FROM readings WINDOW TUMBLING (SIZE 1 MINUTES, GRACE PERIOD 10 SECONDS)
GROUP BY device_id EMIT FINAL;

SELECT device_id, WINDOWSTART AS window_start, SUM(n) AS cnt,
       MIN(low) AS lo, MAX(high) AS hi, AVG(average) AS mean
FROM per_minute WINDOW TUMBLING (SIZE 5 MINUTES)
GROUP BY device_id EMIT FINAL;

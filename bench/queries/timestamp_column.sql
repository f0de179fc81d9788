CREATE STREAM readings (device_id BIGINT, create_ts TIMESTAMP, temperature DOUBLE, power_watt INT)
  WITH (KAFKA_TOPIC='readings', PARTITIONS=3, KEY_FORMAT='JSON', VALUE_FORMAT='JSON',
        TIMESTAMP='CREATE_TS');

SELECT device_id, WINDOWSTART AS window_start, COUNT(*) AS cnt,
       MIN(temperature) AS lo, MAX(temperature) AS hi, AVG(temperature) AS mean
FROM readings WINDOW TUMBLING (SIZE 1 MINUTES, GRACE PERIOD 10 SECONDS)
GROUP BY device_id EMIT FINAL;

CREATE STREAM readings (device_id BIGINT, create_ts VARCHAR, temperature DOUBLE, power_watt INT)
  WITH (KAFKA_TOPIC='readings', PARTITIONS=3, KEY_FORMAT='JSON', VALUE_FORMAT='JSON',
        TIMESTAMP='CREATE_TS', TIMESTAMP_FORMAT='yyyy-MM-dd''T''HH:mm:ss.SSS');

CREATE STREAM steps AS
SELECT device_id, temperature, LAG(temperature) OVER (PARTITION BY device_id) AS previous
FROM readings;

SELECT device_id, WINDOWSTART AS window_start, COUNT(*) AS cnt, MIN(temperature - previous) AS lo,
       MAX(temperature - previous) AS hi, AVG(temperature - previous) AS mean
FROM steps WINDOW TUMBLING (SIZE 1 MINUTES, GRACE PERIOD 10 SECONDS)
WHERE previous IS NOT NULL GROUP BY device_id EMIT FINAL;

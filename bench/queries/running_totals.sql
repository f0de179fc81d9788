CREATE STREAM readings (device_id BIGINT, create_ts VARCHAR, temperature DOUBLE, power_watt INT)
  WITH (KAFKA_TOPIC='readings', PARTITIONS=3, KEY_FORMAT='JSON', VALUE_FORMAT='JSON',
        TIMESTAMP='CREATE_TS', TIMESTAMP_FORMAT='yyyy-MM-dd''T''HH:mm:ss.SSS');

SELECT device_id, COUNT(*) AS cnt, MAX(temperature) AS hi, SUM(power_watt) AS watts
FROM readings GROUP BY device_id EMIT CHANGES;

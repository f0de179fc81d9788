CREATE STREAM readings (device_id BIGINT, create_ts VARCHAR, temperature DOUBLE, power_watt INT)
  WITH (KAFKA_TOPIC='readings', PARTITIONS=3, KEY_FORMAT='JSON', VALUE_FORMAT='JSON',
        TIMESTAMP='CREATE_TS', TIMESTAMP_FORMAT='yyyy-MM-dd''T''HH:mm:ss.SSS');

SELECT *
FROM readings WHERE temperature > 30 EMIT CHANGES;

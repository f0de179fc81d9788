CREATE STREAM readings (device_id BIGINT, create_ts VARCHAR, temperature DOUBLE, power_watt INT)
  WITH (KAFKA_TOPIC='readings', PARTITIONS=3, KEY_FORMAT='JSON', VALUE_FORMAT='JSON',
        TIMESTAMP='CREATE_TS', TIMESTAMP_FORMAT='yyyy-MM-dd''T''HH:mm:ss.SSS');
CREATE TABLE devices (device_id BIGINT PRIMARY KEY, site VARCHAR)
  WITH (KAFKA_TOPIC='devices', PARTITIONS=3, KEY_FORMAT='JSON', VALUE_FORMAT='JSON');

SELECT r.device_id AS device_id, d.site AS site, r.temperature AS temperature
FROM readings r JOIN devices d ON r.device_id = d.device_id EMIT CHANGES;

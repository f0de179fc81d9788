CREATE STREAM messages (
  topic VARCHAR,
  device STRUCT<name VARCHAR, firmware VARCHAR>,
  payload STRUCT<taken_at VARCHAR, metrics STRUCT<temperature DOUBLE, power_watt INT>>
) WITH (KAFKA_TOPIC='messages', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='payload->taken_at');

SELECT UCASE(device->name) AS device, SPLIT(topic, '/')[2] AS site,
       CONCAT('v', SUBSTRING(device->firmware, 1, 3)) AS series,
       FORMAT_TIMESTAMP(FROM_UNIXTIME(ROWTIME), 'yyyy-MM-dd HH:mm') AS taken,
       payload->metrics->temperature AS temperature
FROM messages WHERE topic LIKE 'plant/%' AND payload->metrics->power_watt >= 275 EMIT CHANGES;

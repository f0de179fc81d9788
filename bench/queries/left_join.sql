CREATE STREAM orders (order_id BIGINT, ts BIGINT, amount DOUBLE)
  WITH (KAFKA_TOPIC='orders', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE STREAM payments (order_id BIGINT, ts BIGINT, method VARCHAR)
  WITH (KAFKA_TOPIC='payments', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='ts');

SELECT o.order_id AS order_id, o.amount AS amount, p.method AS method
FROM orders o LEFT JOIN payments p WITHIN 30 SECONDS GRACE PERIOD 10 SECONDS ON o.order_id = p.order_id
EMIT CHANGES;

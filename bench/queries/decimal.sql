CREATE STREAM sales (till_id BIGINT, ts BIGINT, price DECIMAL(12, 2), quantity INT)
  WITH (KAFKA_TOPIC='sales', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='ts');

SELECT till_id, WINDOWSTART AS window_start, SUM(price) AS prices, SUM(price * quantity) AS takings
FROM sales WINDOW TUMBLING (SIZE 1 MINUTES, GRACE PERIOD 10 SECONDS)
GROUP BY till_id EMIT FINAL;

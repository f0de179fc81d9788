-- The highest bid of each ten seconds.
CREATE STREAM bids (auction BIGINT, bidder BIGINT, price BIGINT, ts BIGINT, url VARCHAR)
  WITH (KAFKA_TOPIC='bids', VALUE_FORMAT='JSON', TIMESTAMP='ts');

SELECT WINDOWSTART AS window_start, MAX(price) AS price FROM bids
WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 10 SECONDS) GROUP BY 'all' EMIT FINAL;

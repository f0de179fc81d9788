-- Bids in each of a bidder's sessions.
CREATE STREAM bids (auction BIGINT, bidder BIGINT, price BIGINT, ts BIGINT, url VARCHAR)
  WITH (KAFKA_TOPIC='bids', VALUE_FORMAT='JSON', TIMESTAMP='ts');

SELECT bidder, WINDOWSTART AS window_start, COUNT(*) AS cnt FROM bids
WINDOW SESSION (10 SECONDS, GRACE PERIOD 10 SECONDS) GROUP BY bidder EMIT FINAL;

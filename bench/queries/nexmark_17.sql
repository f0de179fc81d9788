-- Each auction's figures for a day.
CREATE STREAM bids (auction BIGINT, bidder BIGINT, price BIGINT, ts BIGINT, url VARCHAR)
  WITH (KAFKA_TOPIC='bids', VALUE_FORMAT='JSON', TIMESTAMP='ts');

SELECT auction, WINDOWSTART AS day, COUNT(*) AS cnt, COUNT(*) FILTER (WHERE price < 10000) AS low,
       MIN(price) AS lo, MAX(price) AS hi, AVG(price) AS mean
FROM bids WINDOW TUMBLING (SIZE 1 DAY) GROUP BY auction EMIT FINAL;

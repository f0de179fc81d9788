-- Prices in another currency.
CREATE STREAM bids (auction BIGINT, bidder BIGINT, price BIGINT, ts BIGINT, url VARCHAR)
  WITH (KAFKA_TOPIC='bids', VALUE_FORMAT='JSON', TIMESTAMP='ts');

SELECT auction, bidder, price * 0.908e0 AS euros, ts FROM bids EMIT CHANGES;

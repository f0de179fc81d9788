-- Bids on a few auctions.
CREATE STREAM bids (auction BIGINT, bidder BIGINT, price BIGINT, ts BIGINT, url VARCHAR)
  WITH (KAFKA_TOPIC='bids', VALUE_FORMAT='JSON', TIMESTAMP='ts');

SELECT auction, price FROM bids WHERE auction % 123 = 0 EMIT CHANGES;

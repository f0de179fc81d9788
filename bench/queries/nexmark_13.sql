-- Bids with a label from a table that does not change.
CREATE TABLE labels (id BIGINT PRIMARY KEY, label VARCHAR)
  WITH (KAFKA_TOPIC='labels', VALUE_FORMAT='JSON');

SELECT auction, bidder, price, ts, label FROM bids JOIN labels ON auction % 10000 = id EMIT CHANGES;

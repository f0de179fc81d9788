-- The auction site that every Nexmark query reads.
CREATE STREAM persons (id BIGINT, ts BIGINT, name VARCHAR, city VARCHAR, state VARCHAR)
  WITH (KAFKA_TOPIC='persons', VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE STREAM auctions (
  id BIGINT, ts BIGINT, expires BIGINT, seller BIGINT, category INT, item VARCHAR, reserve BIGINT
) WITH (KAFKA_TOPIC='auctions', VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE STREAM bids (
  auction BIGINT, bidder BIGINT, price BIGINT, ts BIGINT, channel VARCHAR, url VARCHAR, note VARCHAR
) WITH (KAFKA_TOPIC='bids', VALUE_FORMAT='JSON', TIMESTAMP='ts');

-- Who sells in one category in three states.
CREATE STREAM auctions (id BIGINT, ts BIGINT, seller BIGINT, category INT)
  WITH (KAFKA_TOPIC='auctions', VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE TABLE persons (id BIGINT PRIMARY KEY, state VARCHAR, name VARCHAR)
  WITH (KAFKA_TOPIC='persons', VALUE_FORMAT='JSON');

SELECT p.name AS name, p.state AS state, a.id AS id
FROM auctions a JOIN persons p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA') EMIT CHANGES;

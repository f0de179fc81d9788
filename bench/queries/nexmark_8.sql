-- Persons who sell within ten seconds of joining.
CREATE STREAM auctions (id BIGINT, ts BIGINT, seller BIGINT, category INT)
  WITH (KAFKA_TOPIC='auctions', VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE STREAM persons (id BIGINT, ts BIGINT, state VARCHAR, name VARCHAR)
  WITH (KAFKA_TOPIC='persons', VALUE_FORMAT='JSON', TIMESTAMP='ts');

SELECT p.id AS id, p.name AS name, a.id AS auction
FROM persons p JOIN auctions a WITHIN 10 SECONDS GRACE PERIOD 10 SECONDS ON p.id = a.seller
EMIT CHANGES;

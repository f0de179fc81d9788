-- Bids with their auction, in one category.
CREATE STREAM bids (auction BIGINT, bidder BIGINT, price BIGINT, ts BIGINT, url VARCHAR)
  WITH (KAFKA_TOPIC='bids', VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE TABLE auctions (id BIGINT PRIMARY KEY, seller BIGINT, category INT)
  WITH (KAFKA_TOPIC='auctions', VALUE_FORMAT='JSON');

SELECT b.auction AS auction, b.bidder AS bidder, b.price AS price, a.seller AS seller
FROM bids b JOIN auctions a ON b.auction = a.id WHERE a.category = 10 EMIT CHANGES;

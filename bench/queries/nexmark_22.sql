-- The folders of a bid's URL.
CREATE STREAM bids (auction BIGINT, bidder BIGINT, price BIGINT, ts BIGINT, url VARCHAR)
  WITH (KAFKA_TOPIC='bids', VALUE_FORMAT='JSON', TIMESTAMP='ts');

SELECT auction, SPLIT(url, '/')[4] AS first_folder, SPLIT(url, '/')[5] AS second_folder
FROM bids EMIT CHANGES;

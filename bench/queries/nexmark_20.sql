-- Bids with their auction, in one category.
SELECT auction, bidder, price, channel, url, b.ts AS bid_ts, note, item, reserve, expires, seller
FROM bids b JOIN auctions a WITHIN (1 MINUTE, 0 SECONDS) GRACE PERIOD 10 SECONDS
ON auction = id WHERE category = 10 EMIT CHANGES;

-- Each auction with its winning bid: the highest, and of those the first.
CREATE TABLE results AS
SELECT id, item, reserve, expires, seller, category, bidder, price, b.ts AS bid_ts, note
FROM auctions a JOIN bids b WITHIN (0 SECONDS, 1 MINUTE) GRACE PERIOD 10 SECONDS
ON a.id = b.auction AND b.ts <= a.expires
QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY price DESC, b.ts) = 1;

SELECT * FROM results;

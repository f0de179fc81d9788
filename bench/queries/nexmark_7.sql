-- The highest bids of each ten seconds.
CREATE TABLE results AS
SELECT auction, bidder, price, ts, note FROM bids
QUALIFY RANK() OVER (PARTITION BY ts / 10000 ORDER BY price DESC) = 1;

SELECT auction, bidder, price, ts, note FROM results;

-- Each bidder's last bid on each auction.
CREATE TABLE results AS
SELECT auction, bidder, price, channel, url, ts, note FROM bids
QUALIFY ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY ts DESC) = 1;

SELECT * FROM results;

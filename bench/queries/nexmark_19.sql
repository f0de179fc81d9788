-- The ten highest bids of each auction.
CREATE TABLE results AS
SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, ts) AS place FROM bids
QUALIFY place <= 10;

SELECT * FROM results;

-- The mean winning price of each seller's last ten auctions.
CREATE TABLE results AS
WITH sales AS (
  SELECT id, seller, expires, price AS paid
  FROM auctions a JOIN bids b WITHIN (0 SECONDS, 1 MINUTE) GRACE PERIOD 10 SECONDS
  ON a.id = b.auction AND b.ts <= a.expires
  QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY price DESC, b.ts) = 1),
latest AS (
  SELECT seller, paid FROM sales
  QUALIFY ROW_NUMBER() OVER (PARTITION BY seller ORDER BY expires DESC, id DESC) <= 10)
SELECT seller, AVG(paid) AS mean FROM latest GROUP BY seller;

SELECT * FROM results;

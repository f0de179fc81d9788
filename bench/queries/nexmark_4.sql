-- The mean winning price of each category.
CREATE TABLE results AS
WITH sales AS (
  SELECT id, category, MAX(price) AS paid
  FROM auctions a JOIN bids b WITHIN (0 SECONDS, 1 MINUTE) GRACE PERIOD 10 SECONDS
  ON a.id = b.auction AND b.ts <= a.expires
  GROUP BY id, category)
SELECT category, AVG(paid) AS mean FROM sales GROUP BY category;

SELECT * FROM results;

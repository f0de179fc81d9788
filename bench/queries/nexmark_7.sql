-- The highest bids of each ten seconds.
WITH peaks AS (
  SELECT MAX(price) AS peak FROM bids WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 10 SECONDS))
SELECT auction, bidder, price, ts, note FROM bids b JOIN peaks p
ON price = peak AND b.ts >= p.WINDOWSTART AND b.ts < p.WINDOWEND EMIT FINAL;

-- The auctions with the most bids in ten seconds, every two.
WITH counts AS (
  SELECT auction, COUNT(*) AS n FROM bids
  WINDOW HOPPING (SIZE 10 SECONDS, ADVANCE BY 2 SECONDS, GRACE PERIOD 10 SECONDS) GROUP BY auction),
records AS (SELECT WINDOWSTART AS window_start, MAX(n) AS most FROM counts GROUP BY WINDOWSTART)
SELECT window_start, auction, n
FROM counts c JOIN records ON c.WINDOWSTART = window_start AND n = most EMIT FINAL;

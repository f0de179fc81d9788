-- Each auction's figures for a day.
SELECT auction, WINDOWSTART AS day,
       COUNT(*) AS bids,
       COUNT(*) FILTER (WHERE price < 10000) AS low_bids,
       COUNT(*) FILTER (WHERE price BETWEEN 10000 AND 999999) AS middle_bids,
       COUNT(*) FILTER (WHERE price >= 1000000) AS high_bids,
       MIN(price) AS lowest, MAX(price) AS highest, AVG(price) AS mean, SUM(price) AS total
FROM bids WINDOW TUMBLING (SIZE 1 DAY) GROUP BY auction EMIT FINAL;

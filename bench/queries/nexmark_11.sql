-- Bids in each of a bidder's sessions.
SELECT bidder, WINDOWSTART AS window_start, WINDOWEND AS window_end, COUNT(*) AS bids FROM bids
WINDOW SESSION (10 SECONDS, GRACE PERIOD 10 SECONDS) GROUP BY bidder EMIT FINAL;

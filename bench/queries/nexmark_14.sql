-- Large bids in another currency, with the part of the day and the count of a letter in the note.
SELECT auction, bidder, euros, ts, note, LEN(note) - LEN(REPLACE(note, 'c', '')) AS letters,
       CASE WHEN hour BETWEEN 8 AND 18 THEN 'day'
            WHEN hour IN (7, 19) THEN 'twilight' ELSE 'night' END AS part
FROM (SELECT *, price * 0.908e0 AS euros, EXTRACT(HOUR FROM ts) AS hour FROM bids)
WHERE euros > 1000000 AND euros < 50000000 EMIT CHANGES;

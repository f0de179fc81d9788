-- Every bid, with the day and the minute that an archive would file it under.
SELECT auction, bidder, price, ts, note,
       FORMAT_TIMESTAMP(FROM_UNIXTIME(ts), 'yyyy-MM-dd') AS day,
       FORMAT_TIMESTAMP(FROM_UNIXTIME(ts), 'HH:mm') AS minute
FROM bids EMIT CHANGES;

-- Every bid, unchanged.
SELECT auction, bidder, price, ts, note FROM bids EMIT CHANGES;

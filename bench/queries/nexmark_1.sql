-- Prices in another currency.
SELECT auction, bidder, price * 0.908e0 AS euros, ts, note FROM bids EMIT CHANGES;

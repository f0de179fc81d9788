-- Bids on a few auctions.
SELECT auction, price FROM bids WHERE auction % 123 = 0 EMIT CHANGES;

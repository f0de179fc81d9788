-- The three folders of a bid's URL.
SELECT auction, bidder, price, channel, parts[4] AS outermost, parts[5] AS middle, parts[6] AS innermost
FROM (SELECT *, SPLIT(url, '/') AS parts FROM bids) EMIT CHANGES;

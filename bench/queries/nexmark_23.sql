-- Each bid with its bidder, and with every auction in which that person sells.
SELECT bidder, price, channel, url, note, name, city, state, item, reserve, expires, category
FROM persons p JOIN auctions a WITHIN 1 MINUTE GRACE PERIOD 10 SECONDS ON p.id = seller
JOIN bids b WITHIN 1 MINUTE GRACE PERIOD 10 SECONDS ON p.id = bidder EMIT CHANGES;

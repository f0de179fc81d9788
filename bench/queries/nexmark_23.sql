-- Each bid with its bidder, and with every auction in which that person sells.
SELECT bidder, price, channel, url, note, name, city, state, item, reserve, expires, category
FROM bids b JOIN persons p ON bidder = p.id JOIN auctions a ON bidder = seller EMIT CHANGES;

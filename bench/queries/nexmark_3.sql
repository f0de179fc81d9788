-- Who sells in one category in three states.
SELECT name, city, state, a.id AS auction FROM auctions a JOIN persons p ON seller = p.id
WHERE category = 10 AND state IN ('OR', 'ID', 'CA') EMIT CHANGES;

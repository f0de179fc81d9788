-- The number of a bid's channel: a fixed one for the site's own, or else the one in the URL.
SELECT * FROM (
  SELECT auction, bidder, price, channel,
         CASE LOWER(channel) WHEN 'web' THEN '0' WHEN 'app' THEN '1' WHEN 'phone' THEN '2'
              WHEN 'mail' THEN '3' ELSE REGEXP_EXTRACT('[?&]channel_id=([^&]+)', url, 1) END AS channel_id
  FROM bids)
WHERE channel_id IS NOT NULL EMIT CHANGES;

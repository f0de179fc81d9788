-- Each bidder's bids in ten seconds of the clock. With no TIMESTAMP, a record's time is its arrival.
CREATE STREAM arrivals (bidder BIGINT) WITH (KAFKA_TOPIC='bids', VALUE_FORMAT='JSON');

SELECT bidder, WINDOWSTART AS window_start, COUNT(*) AS bids FROM arrivals
WINDOW TUMBLING (SIZE 10 SECONDS) GROUP BY bidder EMIT FINAL;

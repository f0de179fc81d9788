-- Persons who open an auction in the same ten seconds in which they join.
WITH joiners AS (
  SELECT id, name FROM persons
  WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 10 SECONDS) GROUP BY id, name),
sellers AS (
  SELECT seller FROM auctions
  WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 10 SECONDS) GROUP BY seller)
SELECT id, name, j.WINDOWSTART AS window_start FROM joiners j JOIN sellers s
ON id = seller AND j.WINDOWSTART = s.WINDOWSTART EMIT FINAL;

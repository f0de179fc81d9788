--@test: a record is late once its window's grace has run out
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE TABLE peaks AS SELECT id, MAX(watts) AS peak FROM readings
  WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 2 SECONDS) GROUP BY id EMIT FINAL;
INSERT INTO readings (rowtime, id, watts) VALUES (1000, 1, 70), (11999, 2, 20), (9000, 1, 80),
  (12000, 2, 20), (9500, 1, 99);
ASSERT VALUES peaks (windowstart, windowend, id, peak) VALUES (0, 10000, 1, 80);

--@test: a record updates its hopping windows in order
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE TABLE peaks AS SELECT id, MAX(watts) AS peak FROM readings
  WINDOW HOPPING (SIZE 2 SECONDS, ADVANCE BY 1 SECOND) GROUP BY id EMIT CHANGES;
INSERT INTO readings (rowtime, id, watts) VALUES (1500, 1, 70);
ASSERT VALUES peaks (windowstart, peak) VALUES (0, 70);
ASSERT VALUES peaks (windowstart, peak) VALUES (1000, 70);

--@test: a record that bridges two sessions deletes both
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE TABLE peaks AS SELECT id, MAX(watts) AS peak FROM readings
  WINDOW SESSION (1 SECOND) GROUP BY id EMIT CHANGES;
INSERT INTO readings (rowtime, id, watts) VALUES (0, 1, 70), (2000, 1, 80), (1000, 1, 10);
ASSERT VALUES peaks (windowstart, windowend, peak) VALUES (0, 0, 70);
ASSERT VALUES peaks (windowstart, windowend, peak) VALUES (2000, 2000, 80);
ASSERT NULL VALUES peaks (id, windowstart) KEY (1, 0);
ASSERT NULL VALUES peaks (id, windowstart) KEY (1, 2000);
ASSERT VALUES peaks (windowstart, windowend, peak) VALUES (0, 2000, 80);

--@test: the clock closes a window once its stream is idle
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE TABLE peaks AS SELECT id, MAX(watts) AS peak FROM readings
  WINDOW TUMBLING (SIZE 5 MINUTES, IDLE TIMEOUT 2 MINUTES) GROUP BY id EMIT FINAL;
--@clock: 2026-03-02T10:04:00Z
INSERT INTO readings VALUES (1, 70);
--@clock: 2026-03-02T10:05:30Z
INSERT INTO readings (rowtime, id, watts) VALUES (1772445841000, 1, 80);
--@clock: 2026-03-02T10:10:00Z
ASSERT VALUES peaks (id, peak) VALUES (1, 80);

--@test: a stream over a windowed table's topic reads its bounds
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE TABLE peaks AS SELECT id, MAX(watts) AS peak FROM readings
  WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY id EMIT CHANGES;
CREATE STREAM updates (id INT KEY, peak INT)
  WITH (kafka_topic='PEAKS', value_format='JSON', window_type='TUMBLING', window_size='1 SECOND');
CREATE STREAM ends AS SELECT id, windowend AS until FROM updates;
INSERT INTO readings (rowtime, id, watts) VALUES (1500, 1, 70);
ASSERT VALUES ends VALUES (1, 2000);
ASSERT VALUES updates (windowstart, peak) VALUES (1000, 70);

--@test: both bounds of WITHIN are inclusive, and a pair has the later time
CREATE STREAM starts (job INT KEY, who STRING)
  WITH (kafka_topic='starts', value_format='JSON');
CREATE STREAM stops (job INT KEY, why STRING)
  WITH (kafka_topic='stops', value_format='JSON');
CREATE STREAM jobs AS SELECT starts.job AS job, who, why FROM starts
  JOIN stops WITHIN (1 SECOND, 2 SECONDS) ON starts.job = stops.job;
INSERT INTO starts (rowtime, job, who) VALUES (5000, 1, 'kim');
INSERT INTO stops (rowtime, job, why) VALUES (3999, 1, 'a'), (4000, 1, 'b'), (7000, 1, 'c'),
  (7001, 1, 'd'), (5000, 2, 'e');
ASSERT VALUES jobs (rowtime, why) VALUES (5000, 'b');
ASSERT VALUES jobs (rowtime, why) VALUES (7000, 'c');

--@test: a record meets its matches in the order of their times
CREATE STREAM starts (job INT KEY, who STRING)
  WITH (kafka_topic='starts', value_format='JSON');
CREATE STREAM stops (job INT KEY, why STRING)
  WITH (kafka_topic='stops', value_format='JSON');
CREATE STREAM jobs AS SELECT starts.job AS job, who, why FROM starts
  INNER JOIN stops WITHIN 5 SECONDS ON starts.job = stops.job;
INSERT INTO stops (rowtime, job, why) VALUES (3000, 1, 'second'), (1000, 1, 'first');
INSERT INTO starts (rowtime, job, who) VALUES (2000, 1, 'kim');
ASSERT VALUES jobs (why) VALUES ('first');
ASSERT VALUES jobs (why) VALUES ('second');

--@test: without GRACE a left row is padded at once, and matched later as well
CREATE STREAM starts (job INT KEY, who STRING)
  WITH (kafka_topic='starts', value_format='JSON');
CREATE STREAM stops (job INT KEY, why STRING)
  WITH (kafka_topic='stops', value_format='JSON');
CREATE STREAM jobs AS SELECT starts.job AS job, who, why FROM starts
  LEFT JOIN stops WITHIN 1 SECOND ON starts.job = stops.job;
INSERT INTO starts (rowtime, job, who) VALUES (0, 1, 'kim');
INSERT INTO stops (rowtime, job, why) VALUES (500, 1, 'done'), (500, 2, 'alone');
ASSERT VALUES jobs VALUES (1, 'kim', NULL);
ASSERT VALUES jobs VALUES (1, 'kim', 'done');

--@test: with GRACE a left row waits, and a match cancels it
CREATE STREAM starts (job INT KEY, who STRING)
  WITH (kafka_topic='starts', value_format='JSON');
CREATE STREAM stops (job INT KEY, why STRING)
  WITH (kafka_topic='stops', value_format='JSON');
CREATE STREAM jobs AS SELECT starts.job AS job, who, why FROM starts
  LEFT JOIN stops WITHIN 1 SECOND GRACE PERIOD 1 SECOND ON starts.job = stops.job;
INSERT INTO starts (rowtime, job, who) VALUES (0, 1, 'kim'), (0, 2, 'lee');
INSERT INTO stops (rowtime, job, why) VALUES (500, 1, 'done'), (2000, 8, 'not yet');
ASSERT VALUES jobs VALUES (1, 'kim', 'done');
INSERT INTO stops (rowtime, job, why) VALUES (2001, 9, 'now');
ASSERT VALUES jobs (rowtime, job, who, why) VALUES (0, 2, 'lee', NULL);

--@test: a right join pads the left side
CREATE STREAM starts (job INT KEY, who STRING)
  WITH (kafka_topic='starts', value_format='JSON');
CREATE STREAM stops (job INT KEY, why STRING)
  WITH (kafka_topic='stops', value_format='JSON');
CREATE STREAM jobs AS SELECT stops.job AS job, who, why FROM starts
  RIGHT JOIN stops WITHIN 1 SECOND ON starts.job = stops.job;
INSERT INTO starts (rowtime, job, who) VALUES (0, 1, 'kim');
INSERT INTO stops (rowtime, job, why) VALUES (500, 2, 'alone'), (500, 1, 'done');
ASSERT VALUES jobs VALUES (2, NULL, 'alone');
ASSERT VALUES jobs VALUES (1, 'kim', 'done');

--@test: a full join pads both sides, under a synthetic key
CREATE STREAM starts (job INT KEY, who STRING)
  WITH (kafka_topic='starts', value_format='JSON');
CREATE STREAM stops (job INT KEY, why STRING)
  WITH (kafka_topic='stops', value_format='JSON');
CREATE STREAM jobs AS SELECT rowkey AS job, who, why FROM starts
  FULL OUTER JOIN stops WITHIN 1 SECOND GRACE PERIOD 0 SECONDS ON starts.job = stops.job;
INSERT INTO starts (rowtime, job, who) VALUES (0, 1, 'kim');
INSERT INTO stops (rowtime, job, why) VALUES (10, 2, 'alone'), (5000, 3, 'later');
ASSERT VALUES jobs VALUES (1, 'kim', NULL);
ASSERT VALUES jobs VALUES (2, NULL, 'alone');

--@test: a join on expressions re-keys both sides
CREATE STREAM starts (job INT KEY, who STRING)
  WITH (kafka_topic='starts', value_format='JSON');
CREATE STREAM stops (job INT KEY, why STRING)
  WITH (kafka_topic='stops', value_format='JSON');
CREATE STREAM jobs AS SELECT * FROM starts a JOIN stops b WITHIN 1 SECOND
  ON UCASE(a.who) = UCASE(b.why);
ASSERT STREAM jobs (rowkey STRING KEY, a_job INT, a_who STRING, b_job INT, b_why STRING);
INSERT INTO starts (rowtime, job, who) VALUES (0, 1, 'kim');
INSERT INTO stops (rowtime, job, why) VALUES (0, 2, 'Kim');
ASSERT VALUES jobs VALUES ('KIM', 1, 'kim', 2, 'Kim');

--@test: a stream meets the table as it is on arrival
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE STREAM machines_gone (id INT KEY, nothing STRING)
  WITH (kafka_topic='machines', value_format='KAFKA');
CREATE STREAM located AS SELECT r.id, hall FROM readings r JOIN machines m ON r.id = m.id;
INSERT INTO readings (rowtime, id) VALUES (1, 1);
INSERT INTO machines (rowtime, id, hall) VALUES (900, 1, 'north');
INSERT INTO readings (rowtime, id) VALUES (2, 1);
INSERT INTO machines_gone (id) VALUES (1);
INSERT INTO readings (rowtime, id) VALUES (3, 1);
ASSERT VALUES located (rowtime, r_id, hall) VALUES (2, 1, 'north');

--@test: a left join with a table keeps a row that has no match
CREATE STREAM readings (id INT KEY, watts INT)
  WITH (kafka_topic='readings', value_format='JSON');
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE STREAM located AS SELECT r.id, hall FROM readings r LEFT JOIN machines m ON r.id = m.id;
INSERT INTO readings (id) VALUES (1);
ASSERT VALUES located VALUES (1, NULL);

--@test: an n-way join runs left to right, re-keying in between
CREATE STREAM starts (job INT KEY, who STRING)
  WITH (kafka_topic='starts', value_format='JSON');
CREATE STREAM stops (job INT KEY, why STRING)
  WITH (kafka_topic='stops', value_format='JSON');
CREATE TABLE people (name STRING PRIMARY KEY, team STRING)
  WITH (kafka_topic='people', value_format='JSON');
CREATE STREAM jobs AS SELECT who, why, team FROM starts
  JOIN stops WITHIN 1 SECOND ON starts.job = stops.job
  LEFT JOIN people ON who = name;
INSERT INTO people VALUES ('kim', 'red');
INSERT INTO starts (rowtime, job, who) VALUES (0, 1, 'kim'), (0, 2, 'lee');
INSERT INTO stops (rowtime, job, why) VALUES (1, 1, 'done'), (1, 2, 'jam');
ASSERT VALUES jobs VALUES ('kim', 'done', 'red');
ASSERT VALUES jobs VALUES ('lee', 'jam', NULL);

--@test: windowed sources join on the key and the window
CREATE STREAM a (id INT KEY, x INT)
  WITH (kafka_topic='a', value_format='JSON', window_type='TUMBLING', window_size='1 SECOND');
CREATE STREAM b (id INT KEY, y INT)
  WITH (kafka_topic='b', value_format='JSON', window_type='TUMBLING', window_size='1 SECOND');
CREATE STREAM pairs AS SELECT a.id, x, y FROM a JOIN b WITHIN 1 HOUR ON a.id = b.id;
INSERT INTO a (windowstart, windowend, id, x) VALUES (0, 1000, 1, 5);
INSERT INTO b (windowstart, windowend, id, y) VALUES (1000, 2000, 1, 6), (0, 1000, 1, 7);
ASSERT VALUES pairs (windowstart, windowend, x, y) VALUES (0, 1000, 5, 7);

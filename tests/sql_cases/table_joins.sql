-- A row of a stream named x_gone has a null value, so it deletes its key from the table x.

--@test: an inner join has a row only while both sides do
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE STREAM machines_gone (id INT KEY, nothing STRING)
  WITH (kafka_topic='machines', value_format='KAFKA');
CREATE TABLE owners (machine INT PRIMARY KEY, person STRING)
  WITH (kafka_topic='owners', value_format='JSON');
CREATE STREAM owners_gone (machine INT KEY, nothing STRING)
  WITH (kafka_topic='owners', value_format='KAFKA');
CREATE TABLE owned AS SELECT id, hall, person FROM machines JOIN owners ON id = machine;
INSERT INTO machines (id, hall) VALUES (1, 'north');
INSERT INTO owners VALUES (1, 'kim'), (1, 'lee');
INSERT INTO machines_gone (id) VALUES (1);
ASSERT VALUES owned VALUES (1, 'north', 'kim');
ASSERT VALUES owned VALUES (1, 'north', 'lee');
ASSERT NULL VALUES owned KEY (1);

--@test: a left join pads a row whose right side goes
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE STREAM machines_gone (id INT KEY, nothing STRING)
  WITH (kafka_topic='machines', value_format='KAFKA');
CREATE TABLE owners (machine INT PRIMARY KEY, person STRING)
  WITH (kafka_topic='owners', value_format='JSON');
CREATE STREAM owners_gone (machine INT KEY, nothing STRING)
  WITH (kafka_topic='owners', value_format='KAFKA');
CREATE TABLE owned AS SELECT id, hall, person FROM machines LEFT JOIN owners ON id = machine;
INSERT INTO machines (id, hall) VALUES (1, 'north');
INSERT INTO owners VALUES (1, 'kim');
INSERT INTO owners_gone (machine) VALUES (1);
INSERT INTO machines_gone (id) VALUES (1);
ASSERT VALUES owned VALUES (1, 'north', NULL);
ASSERT VALUES owned VALUES (1, 'north', 'kim');
ASSERT VALUES owned VALUES (1, 'north', NULL);
ASSERT NULL VALUES owned KEY (1);

--@test: a right join pads a row whose left side goes
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE STREAM machines_gone (id INT KEY, nothing STRING)
  WITH (kafka_topic='machines', value_format='KAFKA');
CREATE TABLE owners (machine INT PRIMARY KEY, person STRING)
  WITH (kafka_topic='owners', value_format='JSON');
CREATE STREAM owners_gone (machine INT KEY, nothing STRING)
  WITH (kafka_topic='owners', value_format='KAFKA');
CREATE TABLE owned AS SELECT machine, hall, person FROM machines RIGHT JOIN owners ON id = machine;
INSERT INTO machines (id, hall) VALUES (1, 'north');
INSERT INTO owners VALUES (1, 'kim');
INSERT INTO machines_gone (id) VALUES (1);
INSERT INTO owners_gone (machine) VALUES (1);
ASSERT VALUES owned VALUES (1, 'north', 'kim');
ASSERT VALUES owned VALUES (1, NULL, 'kim');
ASSERT NULL VALUES owned KEY (1);

--@test: a full join has a row while either side does
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE STREAM machines_gone (id INT KEY, nothing STRING)
  WITH (kafka_topic='machines', value_format='KAFKA');
CREATE TABLE owners (machine INT PRIMARY KEY, person STRING)
  WITH (kafka_topic='owners', value_format='JSON');
CREATE STREAM owners_gone (machine INT KEY, nothing STRING)
  WITH (kafka_topic='owners', value_format='KAFKA');
CREATE TABLE owned AS SELECT rowkey, hall, person FROM machines FULL JOIN owners ON id = machine;
INSERT INTO machines (id, hall) VALUES (1, 'north');
INSERT INTO owners VALUES (1, 'kim');
INSERT INTO machines_gone (id) VALUES (1);
INSERT INTO owners_gone (machine) VALUES (1);
ASSERT VALUES owned VALUES (1, 'north', NULL);
ASSERT VALUES owned VALUES (1, 'north', 'kim');
ASSERT VALUES owned VALUES (1, NULL, 'kim');
ASSERT NULL VALUES owned KEY (1);

--@test: a change on the right of a foreign key reaches every referring row, in key order
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE STREAM machines_gone (id INT KEY, nothing STRING)
  WITH (kafka_topic='machines', value_format='KAFKA');
CREATE TABLE halls (name STRING PRIMARY KEY, city STRING)
  WITH (kafka_topic='halls', value_format='JSON');
CREATE STREAM halls_gone (name STRING KEY, nothing STRING)
  WITH (kafka_topic='halls', value_format='KAFKA');
CREATE TABLE sited AS SELECT id, city FROM machines JOIN halls ON hall = name;
INSERT INTO machines (id, hall) VALUES (2, 'north'), (1, 'north'), (3, 'south');
INSERT INTO halls VALUES ('north', 'Oslo');
INSERT INTO halls_gone (name) VALUES ('north');
ASSERT VALUES sited VALUES (1, 'Oslo');
ASSERT VALUES sited VALUES (2, 'Oslo');
ASSERT NULL VALUES sited KEY (1);
ASSERT NULL VALUES sited KEY (2);

--@test: a row that changes its foreign key stops following the old one
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE STREAM machines_gone (id INT KEY, nothing STRING)
  WITH (kafka_topic='machines', value_format='KAFKA');
CREATE TABLE halls (name STRING PRIMARY KEY, city STRING)
  WITH (kafka_topic='halls', value_format='JSON');
CREATE STREAM halls_gone (name STRING KEY, nothing STRING)
  WITH (kafka_topic='halls', value_format='KAFKA');
CREATE TABLE sited AS SELECT id, city FROM machines LEFT JOIN halls ON hall = name;
INSERT INTO halls VALUES ('north', 'Oslo');
INSERT INTO machines (id, hall) VALUES (1, 'north'), (1, 'south');
INSERT INTO halls VALUES ('north', 'Bergen'), ('south', 'Rome');
ASSERT VALUES sited VALUES (1, 'Oslo');
ASSERT VALUES sited VALUES (1, NULL);
ASSERT VALUES sited VALUES (1, 'Rome');

--@test: a foreign key may start an n-way join
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE TABLE halls (name STRING PRIMARY KEY, city STRING)
  WITH (kafka_topic='halls', value_format='JSON');
CREATE TABLE owners (machine INT PRIMARY KEY, person STRING)
  WITH (kafka_topic='owners', value_format='JSON');
CREATE TABLE sited AS SELECT id, city, person FROM machines
  JOIN halls ON hall = name JOIN owners ON id = machine;
INSERT INTO halls VALUES ('north', 'Oslo');
INSERT INTO owners VALUES (1, 'kim');
INSERT INTO machines (id, hall) VALUES (1, 'north');
ASSERT VALUES sited VALUES (1, 'Oslo', 'kim');

--@test: an aggregate of a join retracts
CREATE TABLE machines (id INT PRIMARY KEY, hall STRING, watts INT)
  WITH (kafka_topic='machines', value_format='JSON');
CREATE TABLE halls (name STRING PRIMARY KEY, city STRING)
  WITH (kafka_topic='halls', value_format='JSON');
CREATE TABLE cities AS SELECT city, SUM(watts) AS total FROM machines JOIN halls ON hall = name
  GROUP BY city;
INSERT INTO halls VALUES ('north', 'Oslo');
INSERT INTO machines VALUES (1, 'north', 10);
INSERT INTO halls VALUES ('north', 'Bergen');
ASSERT VALUES cities VALUES ('Oslo', 10);
ASSERT VALUES cities VALUES ('Oslo', 0);
ASSERT VALUES cities VALUES ('Bergen', 10);

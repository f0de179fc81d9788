--@test: decimals are exact, and a quotient is rounded to its scale
CREATE STREAM s (a DECIMAL(4, 2))
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT a + 0.2 AS plus, a * a AS square, 1.0 / 3.0 AS third FROM s;
INSERT INTO s VALUES (0.10);
ASSERT VALUES o VALUES (0.3, 0.01, 0.333333);
ASSERT STREAM o (plus DECIMAL(5, 2), square DECIMAL(9, 4), third DECIMAL(8, 6));

--@test: integer division truncates, and a remainder has the dividend's sign
CREATE STREAM s (a INT)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT a / 2 AS half, a % 2 AS rest FROM s;
INSERT INTO s VALUES (-7);
ASSERT VALUES o VALUES (-3, -1);

--@test: a failure makes its own column NULL, and the query goes on
CREATE STREAM s (a INT)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT 10 / a AS share, a * 2147483647 AS big FROM s;
INSERT INTO s VALUES (0), (2);
ASSERT VALUES o VALUES (NULL, 0);
ASSERT VALUES o VALUES (5, NULL);

--@test: a comparison with NULL is false
CREATE STREAM s (a INT)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT a = 1 AS eq, a <> 1 AS ne, NOT (a = 1) AS negated FROM s;
INSERT INTO s VALUES (NULL);
ASSERT VALUES o VALUES (false, false, true);

--@test: a failure in WHERE drops the row
CREATE STREAM s (a INT)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT a FROM s WHERE 1 / a > 0 OR true;
INSERT INTO s VALUES (0), (1);
ASSERT VALUES o VALUES (1);

--@test: a failure stops at a call that is an argument
CREATE STREAM s (t STRING)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT IFNULL(PARSE_DATE(t, 'yyyy-MM-dd'), FROM_DAYS(0)) AS day FROM s;
INSERT INTO s VALUES ('soon');
ASSERT VALUES o VALUES ('1970-01-01');

--@test: times are cast and compared
CREATE STREAM s (at TIMESTAMP)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT CAST(at AS DATE) AS day, CAST(at AS TIME) AS clock,
  TIMESTAMPADD(HOURS, 1, at) AS later, at > '2026-03' AS recent FROM s;
INSERT INTO s VALUES ('2026-03-02T23:30:00');
ASSERT VALUES o VALUES ('2026-03-02', '23:30:00', '2026-03-03T00:30:00', true);

--@test: bytes are sliced and encoded
CREATE STREAM s (b BYTES)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT FROM_BYTES(SUBSTRING(b, 2), 'hex') AS tail, LEN(b) AS n FROM s;
INSERT INTO s VALUES (TO_BYTES('pump', 'ascii'));
ASSERT VALUES o VALUES ('756D70', 4);

--@test: a missing item, entry or field is NULL
CREATE STREAM s (a ARRAY<INT>, m MAP<STRING, INT>, p STRUCT<x INT>)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT a[1] AS head, a[-1] AS tail, a[3] AS past, m['z'] AS z, p->x FROM s;
INSERT INTO s VALUES (ARRAY[4, 5], MAP('y' := 1), NULL);
ASSERT VALUES o VALUES (4, 5, NULL, NULL, NULL);

--@test: casts follow Java
CREATE STREAM s (d DOUBLE)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT CAST(d AS STRING) AS text, CAST(d AS INT) AS whole,
  CAST(ARRAY[1, 2] AS STRING) AS listed FROM s;
INSERT INTO s VALUES (1e10);
ASSERT VALUES o VALUES ('1.0E10', 2147483647, '[1, 2]');

--@test: IN reads string literals as the common type
CREATE STREAM s (a INT)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT a IN (1, '2') AS known, a BETWEEN 2 AND 3 AS middle FROM s;
INSERT INTO s VALUES (2), (4);
ASSERT VALUES o VALUES (true, true);
ASSERT VALUES o VALUES (false, false);

--@test: lambdas see their variables and the row
CREATE STREAM s (a ARRAY<INT>, least INT)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT TRANSFORM(FILTER(a, x => x >= least), x => x * 2) AS big,
  REDUCE(a, 0, (total, x) => total + x) AS total FROM s;
INSERT INTO s VALUES (ARRAY[1, 2, 3], 2);
ASSERT VALUES o VALUES (ARRAY[4, 6], 6);

--@test: lambdas work on maps
CREATE STREAM s (m MAP<STRING, INT>)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT TRANSFORM(m, (k, v) => UCASE(k), (k, v) => v + LEN(k)) AS m FROM s;
INSERT INTO s VALUES (MAP('ab' := 1));
ASSERT VALUES o VALUES (MAP('AB' := 3));

--@test: table functions are zipped and padded
CREATE STREAM s (a ARRAY<INT>, b ARRAY<STRING>)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT EXPLODE(a) AS x, EXPLODE(b) AS y FROM s;
INSERT INTO s VALUES (ARRAY[1, 2], ARRAY['p']), (NULL, NULL);
ASSERT VALUES o VALUES (1, 'p');
ASSERT VALUES o VALUES (2, NULL);

--@test: unnamed columns are numbered, and quoted names keep their case
CREATE STREAM s (`low` INT, p STRUCT<x INT>)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT `low`, `low` + 1, p->* FROM s;
INSERT INTO s VALUES (1, STRUCT(x := 7));
ASSERT VALUES o VALUES (1, 2, 7);
ASSERT STREAM o (`low` INT, ksql_col_0 INT, x INT);

--@test: || skips a NULL as CONCAT does, and + fails on it
CREATE STREAM s (t STRING)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT 'a' || t AS piped, 'a' + t AS added FROM s;
INSERT INTO s VALUES (NULL);
ASSERT VALUES o VALUES ('a', NULL);

--@test: CASE branches and generic arguments widen
CREATE STREAM s (a INT, b BIGINT)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT CASE WHEN a > 0 THEN a ELSE 0.5e0 END AS c, COALESCE(a, b) AS d FROM s;
INSERT INTO s VALUES (1, 2);
ASSERT VALUES o VALUES (1e0, 1);
ASSERT STREAM o (c DOUBLE, d BIGINT);

--@test: rounding a decimal up has room for the carry
CREATE STREAM s (a DECIMAL(2, 1))
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT ROUND(a) AS r, CEIL(a) AS c, FLOOR(-a) AS f FROM s;
INSERT INTO s VALUES (9.9);
ASSERT VALUES o VALUES (10, 10, -10);

--@test: LOG is natural, and strings order by code point
CREATE STREAM s (t STRING)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT LOG(EXP(2)) AS two, t > CHR(65533) AS above FROM s;
INSERT INTO s VALUES ('🏭');
ASSERT VALUES o VALUES (2, true);

--@test: a time unit that is not fixed in length is refused
--@expected.message: MONTHS is not a unit
CREATE STREAM s (at TIMESTAMP)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT TIMESTAMPADD(MONTHS, 1, at) AS later FROM s;

--@test: LAG says what it lacks
--@expected.message: Add OVER
CREATE STREAM s (a INT)
  WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT LAG(a) AS before FROM s;

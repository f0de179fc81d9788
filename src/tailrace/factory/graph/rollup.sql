-- The factory graph: a factory's observations, summarised for each bucket of time.
--
-- This is a bounded job. No window has a GRACE PERIOD, so all stay open until the input ends, and
-- observations may come in any order. Each counts in the bucket of its own time, once per id,
-- however old it is. A missing reading is NULL, which aggregates leave out. Times are epoch ms.

DEFINE bucket_minutes = '5';
DEFINE ai_threshold = '0.7';
DEFINE sample_interval_ms = '3000';


-- Inputs

-- The buckets to report on. Each gets a row of quality even if nothing was observed in it.
CREATE STREAM buckets (factory_id VARCHAR, time_ms BIGINT)
WITH (KAFKA_TOPIC = 'buckets', FORMAT = 'JSON', TIMESTAMP = 'time_ms', MAX_FUTURE = 'NONE');

CREATE STREAM factory_states (
  factory_id VARCHAR, time_ms BIGINT, id VARCHAR,
  temperature_celsius DOUBLE, humidity_percent DOUBLE, pressure_hpa DOUBLE,
  fire_score DOUBLE, fall_score DOUBLE, bend_score DOUBLE
) WITH (
  KAFKA_TOPIC = 'factory_states', FORMAT = 'JSON', TIMESTAMP = 'time_ms', MAX_FUTURE = 'NONE',
  DEDUPLICATE_BY = 'factory_id, id', DEDUPLICATE_FOR = '36500 DAYS'
);

CREATE STREAM infra_states (
  factory_id VARCHAR, time_ms BIGINT, id VARCHAR,
  nodes ARRAY<STRUCT<
    node_id VARCHAR, role VARCHAR,
    cpu_usage_percent DOUBLE, memory_usage_percent DOUBLE, disk_usage_percent DOUBLE
  >>
) WITH (
  KAFKA_TOPIC = 'infra_states', FORMAT = 'JSON', TIMESTAMP = 'time_ms', MAX_FUTURE = 'NONE',
  DEDUPLICATE_BY = 'factory_id, id', DEDUPLICATE_FOR = '36500 DAYS'
);

CREATE STREAM risk_points (factory_id VARCHAR, time_ms BIGINT, id VARCHAR, score DOUBLE) WITH (
  KAFKA_TOPIC = 'risk_points', FORMAT = 'JSON', TIMESTAMP = 'time_ms', MAX_FUTURE = 'NONE',
  DEDUPLICATE_BY = 'factory_id, id', DEDUPLICATE_FOR = '36500 DAYS'
);


-- Sensors and risk

CREATE TABLE sensor AS
SELECT factory_id,
       SUMMARY(temperature_celsius) AS temperature_celsius,
       SUMMARY(humidity_percent) AS humidity_percent,
       SUMMARY(pressure_hpa) AS pressure_hpa
FROM factory_states WINDOW TUMBLING (SIZE ${bucket_minutes} MINUTES)
GROUP BY factory_id EMIT FINAL;

CREATE TABLE risk AS
SELECT factory_id, SUMMARY(score) AS score
FROM risk_points WINDOW TUMBLING (SIZE ${bucket_minutes} MINUTES)
GROUP BY factory_id EMIT FINAL;


-- Infrastructure: the cluster as a whole, then node by node

CREATE STREAM cluster_usages AS
SELECT factory_id,
       FILTER(TRANSFORM(nodes, n => n->cpu_usage_percent), v => v IS NOT NULL) AS cpu,
       FILTER(TRANSFORM(nodes, n => n->memory_usage_percent), v => v IS NOT NULL) AS memory,
       FILTER(TRANSFORM(nodes, n => n->disk_usage_percent), v => v IS NOT NULL) AS disk
FROM infra_states;

-- A message gives one point: the mean over its nodes that have a value. Values have 4 decimals, so
-- rounding their sum takes off only floating-point noise, which would otherwise decide ties.
CREATE TABLE infra AS
SELECT factory_id,
       SUMMARY(ROUND(REDUCE(cpu, 0e0, (sum, v) => sum + v), 4) / ARRAY_LENGTH(cpu))
         FILTER (WHERE ARRAY_LENGTH(cpu) > 0) AS cpu_usage_percent,
       SUMMARY(ROUND(REDUCE(memory, 0e0, (sum, v) => sum + v), 4) / ARRAY_LENGTH(memory))
         FILTER (WHERE ARRAY_LENGTH(memory) > 0) AS memory_usage_percent,
       SUMMARY(ROUND(REDUCE(disk, 0e0, (sum, v) => sum + v), 4) / ARRAY_LENGTH(disk))
         FILTER (WHERE ARRAY_LENGTH(disk) > 0) AS disk_usage_percent
FROM cluster_usages WINDOW TUMBLING (SIZE ${bucket_minutes} MINUTES)
GROUP BY factory_id EMIT FINAL;

CREATE STREAM node_states AS
SELECT factory_id, EXPLODE(nodes) AS node FROM infra_states;

CREATE TABLE infra_nodes AS
SELECT factory_id, node->node_id AS node_id,
       EARLIEST_BY_TIME(node->role, FALSE) AS role,  -- FALSE: even if it had none then.
       SUMMARY(node->cpu_usage_percent) AS cpu_usage_percent,
       SUMMARY(node->memory_usage_percent) AS memory_usage_percent,
       SUMMARY(node->disk_usage_percent) AS disk_usage_percent
FROM node_states WINDOW TUMBLING (SIZE ${bucket_minutes} MINUTES)
WHERE node->node_id IS NOT NULL
GROUP BY factory_id, node->node_id
HAVING COUNT(COALESCE(
  node->cpu_usage_percent, node->memory_usage_percent, node->disk_usage_percent
)) > 0
EMIT FINAL;


-- AI detection: type by type, then over all types

CREATE STREAM ai_scores AS
SELECT factory_id,
       EXPLODE(ARRAY[1, 2, 3]) AS precedence,
       EXPLODE(ARRAY['fire_score', 'fall_score', 'bend_score']) AS score_type,
       EXPLODE(ARRAY[fire_score, fall_score, bend_score]) AS score
FROM factory_states;

CREATE TABLE ai_by_type AS
SELECT factory_id, precedence, score_type,
       SUMMARY(score) AS scores,
       COUNT(*) FILTER (WHERE score >= ${ai_threshold}) AS above_threshold_count,
       AVG(CASE WHEN score >= ${ai_threshold} THEN 1 ELSE 0 END) AS above_threshold_ratio,
       MIN(ROWTIME) FILTER (WHERE score >= ${ai_threshold}) AS first_above_threshold_at
FROM ai_scores WINDOW TUMBLING (SIZE ${bucket_minutes} MINUTES)
WHERE score IS NOT NULL
GROUP BY factory_id, precedence, score_type EMIT FINAL;

-- A bucket's types arrive in key order, so by precedence, and MAX_BY gives a tie to the first.
CREATE TABLE ai_detection AS
SELECT factory_id,
       MAX(scores->max) AS max_score,
       MAX_BY(score_type, scores->max) AS max_score_type,
       MAX_BY(scores->max_at, scores->max) AS max_score_at,
       SUM(above_threshold_count) AS above_threshold_count
FROM ai_by_type WINDOW TUMBLING (SIZE ${bucket_minutes} MINUTES)
GROUP BY factory_id EMIT FINAL;


-- Quality: how many distinct times have a real reading, and a sensor's, against how many should

CREATE STREAM samples AS
SELECT factory_id,
       COALESCE(temperature_celsius, humidity_percent, pressure_hpa) IS NOT NULL AS has_sensor,
       COALESCE(fire_score, fall_score, bend_score) IS NOT NULL AS has_ai
FROM factory_states;
INSERT INTO samples SELECT factory_id, FALSE AS has_sensor, FALSE AS has_ai FROM buckets;

CREATE TABLE quality AS
SELECT factory_id,
       QUALITY(${sample_interval_ms}) FILTER (WHERE has_sensor OR has_ai) AS quality,
       QUALITY(${sample_interval_ms}) FILTER (WHERE has_sensor) AS sensor_quality,
       CAST(${ai_threshold} AS DOUBLE) AS ai_threshold  -- An empty bucket reports it too.
FROM samples WINDOW TUMBLING (SIZE ${bucket_minutes} MINUTES)
GROUP BY factory_id EMIT FINAL;

-- What `tailrace factory up` gives users' own SQL. A message's row is its envelope and its
-- normalised payload, and has its source time. A missing reading is NULL.

CREATE STREAM IF NOT EXISTS factory_state (
  factory_id VARCHAR KEY, node_id VARCHAR, message_id VARCHAR, source_timestamp VARCHAR,
  published_at VARCHAR, environment_type VARCHAR, input_module_type VARCHAR,
  temperature_celsius DOUBLE, humidity_percent DOUBLE, pressure_hpa DOUBLE, sample_count BIGINT,
  fire_score DOUBLE, fall_score DOUBLE, bend_score DOUBLE, abnormal_sound VARCHAR,
  ai_sample_count BIGINT, aggregation_window_seconds DOUBLE
) WITH (
  KAFKA_TOPIC = 'factory_state', VALUE_FORMAT = 'JSON', TIMESTAMP = 'source_timestamp',
  RETENTION_MS = 86400000, RETENTION_BYTES = 1073741824
);

CREATE STREAM IF NOT EXISTS infra_state (
  factory_id VARCHAR KEY, node_id VARCHAR, message_id VARCHAR, source_timestamp VARCHAR,
  published_at VARCHAR, environment_type VARCHAR, input_module_type VARCHAR,
  agent_status VARCHAR, publish_sequence BIGINT, cluster_name VARCHAR, kubernetes_version VARCHAR,
  nodes_total BIGINT, nodes_ready BIGINT, pods_total BIGINT, pods_ready BIGINT,
  nodes ARRAY<STRUCT<
    node_id VARCHAR, role VARCHAR, ready BOOLEAN, network_reachability VARCHAR,
    cpu_usage_percent DOUBLE, memory_usage_percent DOUBLE, disk_usage_percent DOUBLE
  >>,
  workloads ARRAY<STRUCT<
    namespace VARCHAR, name VARCHAR, status VARCHAR, ready BOOLEAN, restart_count BIGINT,
    node_id VARCHAR
  >>,
  devices MAP<VARCHAR, STRUCT<available BOOLEAN, status VARCHAR, last_seen_at VARCHAR>>
) WITH (
  KAFKA_TOPIC = 'infra_state', VALUE_FORMAT = 'JSON', TIMESTAMP = 'source_timestamp',
  RETENTION_MS = 86400000, RETENTION_BYTES = 1073741824
);

CREATE STREAM IF NOT EXISTS image_snapshot (
  factory_id VARCHAR KEY, node_id VARCHAR, message_id VARCHAR, source_timestamp VARCHAR,
  published_at VARCHAR, environment_type VARCHAR, input_module_type VARCHAR,
  event_type VARCHAR, content_type VARCHAR, size_bytes BIGINT, sha256 VARCHAR,
  s3_bucket VARCHAR, s3_key VARCHAR
) WITH (
  KAFKA_TOPIC = 'image_snapshot', VALUE_FORMAT = 'JSON', TIMESTAMP = 'source_timestamp',
  RETENTION_MS = 86400000, RETENTION_BYTES = 1073741824
);

-- A row each time that a bucket is written or changes, with the time of the bucket's start.
CREATE STREAM IF NOT EXISTS factory_graph (
  factory_id VARCHAR KEY, bucket_start VARCHAR, bucket_end VARCHAR, updated_at VARCHAR,
  sensor STRUCT<
    temperature_celsius ${summary}, humidity_percent ${summary}, pressure_hpa ${summary}
  >,
  risk STRUCT<score ${summary}>,
  infra STRUCT<
    cpu_usage_percent ${summary}, memory_usage_percent ${summary}, disk_usage_percent ${summary}
  >,
  ai_detection STRUCT<
    max_score DOUBLE, max_score_type VARCHAR, max_score_at VARCHAR, above_threshold_count BIGINT
  >,
  quality STRUCT<
    source_count BIGINT, expected_count BIGINT, collection_rate DOUBLE, missing_count BIGINT,
    is_empty BOOLEAN, is_partial BOOLEAN, sensor_count BIGINT
  >
) WITH (
  KAFKA_TOPIC = 'factory_graph', VALUE_FORMAT = 'JSON', TIMESTAMP = 'bucket_start',
  RETENTION_MS = 604800000, RETENTION_BYTES = 1073741824
);

-- A row for each field of a factory_state payload that the contract does not name.
CREATE STREAM IF NOT EXISTS factory_fields (
  factory_id VARCHAR KEY, node_id VARCHAR, source_timestamp VARCHAR,
  field VARCHAR, value DOUBLE, text VARCHAR
) WITH (
  KAFKA_TOPIC = 'factory_fields', VALUE_FORMAT = 'JSON', TIMESTAMP = 'source_timestamp',
  RETENTION_MS = 2592000000, RETENTION_BYTES = 1073741824
);

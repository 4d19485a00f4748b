-- Counts the records of one topic in windows of event time, and writes the counts to another.
SET 'pipeline.name' = 'counts';

CREATE TABLE orders (
  payload STRING,
  sent TIMESTAMP_LTZ(3) METADATA FROM 'timestamp',
  WATERMARK FOR sent AS sent - INTERVAL '1' SECOND
) WITH (
  'connector' = 'kafka',
  'topic' = 'orders',
  'properties.bootstrap.servers' = '$KAFKA',
  'properties.group.id' = 'counts',
  'properties.client.id.prefix' = 'consumer-counts',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'raw'
);

CREATE TABLE counts (letter STRING, records BIGINT) WITH (
  'connector' = 'kafka',
  'topic' = 'counts',
  'properties.bootstrap.servers' = '$KAFKA',
  'format' = 'csv'
);

INSERT INTO counts
SELECT letter, COUNT(*)
FROM (
  SELECT SUBSTRING(payload, 1, 1) AS letter, window_start, window_end
  FROM TUMBLE(TABLE orders, DESCRIPTOR(sent), INTERVAL '2' SECONDS)
)
GROUP BY letter, window_start, window_end;

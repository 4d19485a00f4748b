# What the numbers of Kafka brokers, Kafka clients and kafka_exporter mean.
#
# The JMX exporter's rule files name one MBean in several ways, and most declare counters as
# gauges or leave them untyped. An exporter with no rules ends a name in the MBean's attribute, and
# puts the metric in the label `name`. `(?i)` matches a name in any letter case. From version 1.0
# the exporter takes `_total` off every name that is not a counter.
metrics:
  # Brokers: partitions
  - match: '{__name__=~"(?i)kafka_cluster_partition_(insyncreplicascount(_value)?|value)_min"}'
    merge: min
    ignore: [0]
  - match:
      - '{__name__=~"(?i)kafka_cluster_partition_(insync)?replicascount(_value)?"}'
      - '{__name__=~"(?i)kafka_cluster_partition_value", name=~"(InSync)?ReplicasCount"}'
    merge: sum
    ignore: [0] # what a follower reports
  - match:
      - '{__name__=~"(?i)kafka_(cluster_partition_laststableoffsetlag|log_log_retentionsizeinpercent)(_value)?"}'
      - '{__name__=~"(?i)kafka_(cluster_partition|log_log)_value", name=~"LastStableOffsetLag|RetentionSizeInPercent"}'
    merge: max
  - match: [kafka_log_log_size, kafka_log_log_tiersize]
    merge: sum
  - match:
      - '{__name__=~"(?i)kafka_log_log_log(start|end)offset(_value)?"}'
      - '{__name__=~"(?i)kafka_log_log_value", name=~"Log(Start|End)Offset"}'
    merge: counter # a plain sum would jump whenever a replica moves
  - match: '{__name__=~"(?i)kafka_server_fetcherlagmetrics_(consumerlag(_value)?|value)"}'
    merge: sum
    ignore: [-1] # before the first fetch
  - match: '{__name__=~"(?i)kafka_server_fetcherlagmetrics_(consumerlag(_value)?|value)_max"}'
    merge: max
    ignore: [-1]
  - match:
      - '{__name__=~"(?i)kafka_server_replica.*manager_maxlag(_value)?"}'
      - '{__name__=~"(?i)kafka_server_replica.*manager_value", name="MaxLag"}'
    merge: max
  - match:
      - '{__name__=~"(?i)kafka_server_replica.*manager_minfetchrate(_value)?"}'
      - '{__name__=~"(?i)kafka_server_replica.*manager_value", name="MinFetchRate"}'
    merge: min

  # Brokers: what the controller reports of the whole cluster
  - match:
      - '{__name__=~"(?i)kafka_controller_kafkacontroller_global.+count(_value)?"}'
      - '{__name__=~"(?i)kafka_controller_kafkacontroller_value", name=~"Global.+Count"}'
    merge: max

  # Brokers: meters and timers. `persec` is the meter's name; the number is its running count
  - match:
      - '{__name__=~"(?i)kafka_.+persec(_count|_total)?(_alltopics)?"}'
      - '{__name__=~"(?i)kafka_(network|server|controller|log)_.+(ms|us|bytes|percent)_count"}'
      - '{__name__=~"(?i)kafka_(network_requestmetrics|server_brokertopicmetrics)_.+_(count|total)"}'
      - '{__name__=~"(?i)kafka_.+_count", name!=""}'
      - kafka_*_Count
      - kafka_server_kafkarequesthandlerpool_*idlepercent
      - kafka_server_kafkaserver_linux_disk_*_bytes
      - '{__name__=~"(?i)kafka_server_kafkaserver_value", name=~"linux-disk-.+-bytes"}'
      - '{__name__=~"(?i)kafka_network_requestmetrics_.+(ms|bytes)", quantile=""}'
    merge: counter
  # These cannot be merged; the worst is at least a figure that some member had
  - match:
      - '{__name__=~"(?i)kafka_.+_\\d+thpercentile"}'
      - '{__name__=~"(?i)kafka_.+_(max|mean|stddev)", name!=""}'
      - '{__name__=~"(?i)kafka_(network|server|controller|log)_.+(ms|us|bytes)_(max|mean|stddev)"}'
    merge: max
  - match:
      - '{__name__=~"(?i)kafka_.+_min", name!=""}'
      - '{__name__=~"(?i)kafka_(network|server|controller|log)_.+(ms|us|bytes)_min"}'
    merge: min

  # Brokers: threads. The least idle thread is the one that delays requests
  - match:
      - '{__name__=~"(?i)kafka_network_(processor_|socketserver_networkprocessoravg)idle_?percent(_value)?"}'
      - '{__name__=~"(?i)kafka_server_kafkarequesthandlerpool_(.*idle_percent|.*rate)"}'
      - '{__name__=~"(?i)kafka_network_.+_value", name=~".*IdlePercent"}'
    merge: min
  - match: >-
      {__name__=~"kafka_server_socket_?server_?metrics_(.+_total|connection_(close|creation)|(failed|successful)_(re)?authentication(_no_reauth)?|(incoming|outgoing)_byte|io_?(wait_?)?time(_ns)?|network_io|request|response|select|expired_connections_killed_count)"}
    merge: counter
  - match: kafka_server_socket*metrics_connections
    merge: sum
  - match: kafka_server_socket*metrics_*_max
    merge: max
  - match: kafka_server_socket_server_metrics_request_size_avg
    merge: mean
    weight: kafka_server_socket_server_metrics_request_rate
  - match: kafka_server_socketservermetrics_request_size_avg
    merge: mean
    weight: kafka_server_socketservermetrics_request_rate
  - match: [kafka_server_socket*metrics_*_avg, kafka_server_socket*metrics_*_ratio]
    merge: mean

  # Brokers: quotas
  - match: kafka_server_*_throttle_time
    merge: max

  # kafka_exporter. A negative lag is a partition with no committed offset, or a race of two reads
  - match: kafka_consumergroup_lag_max
    merge: max
    ignore: ['< 0']
  - match: [kafka_consumergroup_lag, kafka_consumergroup_topic_offset]
    merge: sum
    ignore: ['< 0']
  - match: [kafka_topic_partition_current_offset, kafka_topic_partition_oldest_offset]
    merge: counter # a partition whose look-up fails is left out, so a plain sum would dip
  - match: kafka_consumergroup_current_offset
    merge: counter
    ignore: ['< 0']
  - match:
      - kafka_topic_partition_replicas
      - kafka_topic_partition_in_sync_replica
      - kafka_topic_partition_leader_is_preferred
    merge: min
  - match: kafka_brokers
    merge: max

  # Streams, where one process runs an application twice. A figure is that of the worse instance
  - match: '{__name__=~"kafka_(streams?|admin)_.+_(max|avg|ratio|state|time|time_ms)"}'
    merge: max
  - match: '{__name__=~"kafka_(streams?|admin)_.+_min"}'
    merge: min

  # Clients: averages, each weighted by the rate of what it averages. The names are the JMX
  # exporter's, Micrometer's, OpenTelemetry's and Flink's
  - match: '{__name__=~"kafka_consumer_consumer_fetch_manager_metrics_(fetch_latency|fetch_size|fetch_throttle_time|records_per_request)_avg"}'
    merge: mean
    weight: kafka_consumer_consumer_fetch_manager_metrics_fetch_rate
  - match: '{__name__=~"kafka_consumer_fetch_manager_(fetch_latency|fetch_size|fetch_throttle_time|records_per_request)_avg"}'
    merge: mean
    weight: kafka_consumer_fetch_manager_fetch_rate
  - match: '{__name__=~"kafka_consumer_(fetch_latency|fetch_size|fetch_throttle_time|records_per_request)_avg(_bytes|_seconds|_records)?"}'
    merge: mean
    weight: kafka_consumer_fetch_rate
  - match: '{__name__=~"flink_taskmanager_job_task_operator_KafkaSourceReader_KafkaConsumer_(fetch_latency|fetch_size|fetch_throttle_time|records_per_request)_avg"}'
    merge: mean
    weight: flink_taskmanager_job_task_operator_KafkaSourceReader_KafkaConsumer_fetch_rate
  - match: kafka_consumer_consumer_coordinator_metrics_commit_latency_avg
    merge: mean
    weight: kafka_consumer_consumer_coordinator_metrics_commit_rate
  - match: kafka_consumer_coordinator_commit_latency_avg
    merge: mean
    weight: kafka_consumer_coordinator_commit_rate
  - match: [kafka_consumer_commit_latency_avg, kafka_consumer_commit_latency_avg_seconds]
    merge: mean
    weight: kafka_consumer_commit_rate
  - match: flink_taskmanager_job_task_operator_KafkaSourceReader_KafkaConsumer_commit_latency_avg
    merge: mean
    weight: flink_taskmanager_job_task_operator_KafkaSourceReader_KafkaConsumer_commit_rate
  - match: kafka_consumer_consumer_coordinator_metrics_rebalance_latency_avg
    merge: mean
    weight: kafka_consumer_consumer_coordinator_metrics_rebalance_rate_per_hour
  - match: kafka_consumer_coordinator_rebalance_latency_avg
    merge: mean
    weight: kafka_consumer_coordinator_rebalance_rate_per_hour
  - match: [kafka_consumer_rebalance_latency_avg, kafka_consumer_rebalance_latency_avg_seconds]
    merge: mean
    weight: kafka_consumer_rebalance_rate_per_hour
  - match: flink_taskmanager_job_task_operator_KafkaSourceReader_KafkaConsumer_rebalance_latency_avg
    merge: mean
    weight: flink_taskmanager_job_task_operator_KafkaSourceReader_KafkaConsumer_rebalance_rate_per_hour
  - match: '{__name__=~"kafka_producer_producer_metrics_(batch_size|compression_rate|produce_throttle_time|record_queue_time|records_per_request|request_latency|request_size)_avg"}'
    merge: mean
    weight: kafka_producer_producer_metrics_request_rate
  - match: '{__name__=~"kafka_producer_(batch_size|compression_rate|produce_throttle_time|record_queue_time|records_per_request|request_latency|request_size)_avg"}'
    merge: mean
    weight: kafka_producer_request_rate
  - match: '{__name__=~"flink_taskmanager_job_task_operator_KafkaProducer_(batch_size|compression_rate|produce_throttle_time|record_queue_time|records_per_request|request_latency|request_size)_avg"}'
    merge: mean
    weight: flink_taskmanager_job_task_operator_KafkaProducer_request_rate
  - match: kafka_producer_producer_metrics_record_size_avg
    merge: mean
    weight: kafka_producer_producer_metrics_record_send_rate
  - match: kafka_producer_record_size_avg
    merge: mean
    weight: kafka_producer_record_send_rate
  - match: flink_taskmanager_job_task_operator_KafkaProducer_record_size_avg
    merge: mean
    weight: flink_taskmanager_job_task_operator_KafkaProducer_record_send_rate

  # Clients: the rest. With no weight to go by, a figure is that of the worst client
  - match: >-
      {__name__=~"(kafka_(consum|produc)er|flink_.+_Kafka(Consum|Produc)er)_(.+_)?(records_lead(_min|_avg)?(_records)?|poll_idle_ratio_avg|io_wait_ratio|buffer_available_bytes_min)"}
    merge: min
  - match: >-
      {__name__=~"(kafka_(consum|produc)er|flink_.+_Kafka(Consum|Produc)er)_(.+_(max|avg|ratio|seconds_ago)(_bytes|_seconds|_records)?|(.+_)?(compression_rate|metadata_age))"}
    merge: max
    ignore: [-1] # it has not happened yet
  - match: >-
      {__name__=~"(kafka_(consum|produc)er|flink_.+_Kafka(Consum|Produc)er)_(.+_)?(total|(bytes|records)_consumed|fetch|commit|heartbeat|join|sync|rebalance(_latency)?|record_(send|error|retry)|batch_split|buffer_exhausted|byte|request|response|select|network_io|connection_(close|creation)|(re)?authentication|time_ns)"}
    merge: counter

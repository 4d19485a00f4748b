# The reference job: 14 families to topic level, 27 to global level, and the rest dropped.
rules:
  - aggregate:
      - pulsar_rate_in
      - pulsar_rate_out
      - pulsar_throughput_in
      - pulsar_throughput_out
      - pulsar_in_*_total
      - pulsar_out_*_total
      - pulsar_msg_backlog
      - pulsar_storage_backlog_age_seconds
      - pulsar_producers_count
      - pulsar_consumers_count
      - pulsar_storage_backlog_size
      - pulsar_storage_size
      - pulsar_subscription_back_log
      - pulsar_storage_write_latency_*
    by: [cluster]
    as: global_*
    continue: true
  - aggregate:
      - pulsar_rate_in
      - pulsar_rate_out
      - pulsar_throughput_in
      - pulsar_throughput_out
      - pulsar_in_*_total
      - pulsar_out_*_total
      - pulsar_msg_backlog
      - pulsar_storage_backlog_age_seconds
      - pulsar_producers_count
      - pulsar_consumers_count
      - pulsar_storage_backlog_size
      - pulsar_subscription_back_log
    by: [cluster, namespace, topic]
    relabel_configs:
      - {source_labels: [topic], regex: '(.+)-partition-\d+', target_label: topic}
  - drop: '*'

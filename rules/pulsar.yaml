# Pulsar: partitions merged into topics, and global_* totals for the cluster.
#
# A topic with one subscription costs 15 series, however many partitions it has. Broker and JVM
# series, namespace-level series and families that the pack does not know pass through. So do
# labels that it does not know, such as a topic's custom labels.
rules:
  # Writes the global_* totals, and drops the series of ledgers, producers and consumers.
  - use: pulsar-partitions

  # A partition is a suffix of `topic`, or a `partition` label. A topic's partitions live on several
  # brokers, so the labels that name a broker go too.
  - name: pulsar-topic-traffic
    aggregate:
      - pulsar_rate_in{topic!=""}
      - pulsar_rate_out{topic!=""}
      - pulsar_throughput_in{topic!=""}
      - pulsar_throughput_out{topic!=""}
      - pulsar_in_bytes_total{topic!=""}
      - pulsar_in_messages_total{topic!=""}
      - pulsar_out_bytes_total{topic!=""}
      - pulsar_out_messages_total{topic!=""}
      - pulsar_msg_backlog{topic!=""}
      - pulsar_storage_backlog_size{topic!=""}
      - pulsar_storage_backlog_age_seconds{topic!=""}
      - pulsar_producers_count{topic!=""}
      - pulsar_consumers_count{topic!=""}
    without: [partition, subscription, instance, __target_labels__]
    relabel_configs: &partition-suffix
      - {source_labels: [topic], regex: '(.+)-partition-\d+', target_label: topic}

  # Shows which subscription is behind, or stuck.
  - name: pulsar-topic-subscriptions
    aggregate:
      - pulsar_subscription_back_log{topic!=""}
      - pulsar_subscription_storage_backlog_age_seconds{topic!=""}
      - pulsar_subscription_unacked_messages{topic!=""}
      - pulsar_subscription_blocked_on_unacked_messages{topic!=""}
    without: [partition, instance, __target_labels__]
    relabel_configs: *partition-suffix

  # Shows which topic is behind on which link.
  - name: pulsar-topic-replication
    aggregate:
      - pulsar_replication_rate_in{topic!=""}
      - pulsar_replication_rate_out{topic!=""}
      - pulsar_replication_rate_expired{topic!=""}
      - pulsar_replication_throughput_in{topic!=""}
      - pulsar_replication_throughput_out{topic!=""}
      - pulsar_replication_backlog{topic!=""}
      - pulsar_replication_delay_in_seconds{topic!=""}
      - pulsar_replication_connected_count{topic!=""}
      - pulsar_replication_disconnected_count{topic!=""}
    without: [partition, instance, __target_labels__]
    relabel_configs: *partition-suffix

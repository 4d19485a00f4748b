# Pulsar: partitions merged into topics, and global_* totals for the cluster.
#
# A topic with one subscription costs 14 series, however many partitions it has. Broker and JVM
# series, namespace-level series and families that the pack does not know pass through.
rules:
  # Writes the global_* totals, and drops the series of ledgers, producers and consumers.
  - use: pulsar-partitions

  # A partition is a suffix of `topic`, or a `partition` label, which `by` leaves out.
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
      - pulsar_storage_backlog_age_seconds{topic!=""}
      - pulsar_producers_count{topic!=""}
      - pulsar_consumers_count{topic!=""}
    by: [cluster, namespace, topic]
    relabel_configs:
      - {source_labels: [topic], regex: '(.+)-partition-\d+', target_label: topic}

  # Shows which subscription is behind, or stuck.
  - name: pulsar-topic-subscriptions
    aggregate:
      - pulsar_subscription_back_log{topic!=""}
      - pulsar_subscription_unacked_messages{topic!=""}
      - pulsar_subscription_blocked_on_unacked_messages{topic!=""}
    by: [cluster, namespace, topic, subscription]
    relabel_configs:
      - {source_labels: [topic], regex: '(.+)-partition-\d+', target_label: topic}

  # Shows which topic is behind on which link.
  - name: pulsar-topic-replication
    aggregate:
      - pulsar_replication_rate_*{topic!=""}
      - pulsar_replication_throughput_*{topic!=""}
      - pulsar_replication_backlog{topic!=""}
      - pulsar_replication_delay_in_seconds{topic!=""}
      - pulsar_replication_*connected_count{topic!=""}
    by: [cluster, namespace, topic, remote_cluster]
    relabel_configs:
      - {source_labels: [topic], regex: '(.+)-partition-\d+', target_label: topic}

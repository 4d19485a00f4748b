# Pulsar with no topic label: totals for each namespace, and global_* totals for the cluster.
#
# Unlike the broker's own namespace level, the counters do not fall when a topic moves, and the
# age of the oldest backlog and the blocked flag survive.
rules:
  # Cheap at this level, and it says who uses the disks. Comes before the rules that drop it.
  - name: pulsar-namespace-storage
    aggregate:
      - pulsar_storage_size{topic!="", subscription=""}
      - pulsar_storage_logical_size{topic!="", subscription=""}
      - pulsar_storage_backlog_size{topic!="", subscription=""}
      - pulsar_storage_offloaded_size{topic!="", subscription=""}
      - pulsar_subscriptions_count{topic!=""}
    by: [cluster, namespace]
    continue: true

  # Writes the global_* totals, and drops the series of ledgers, producers and consumers.
  - use: pulsar-partitions

  # What the `pulsar` pack keeps for a topic, for the namespace.
  - name: pulsar-namespace-traffic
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
    by: [cluster, namespace]

  # Subscription names can be as many as topics, so they go too.
  - name: pulsar-namespace-subscriptions
    aggregate:
      - pulsar_subscription_back_log{topic!=""}
      - pulsar_subscription_unacked_messages{topic!=""}
      - pulsar_subscription_blocked_on_unacked_messages{topic!=""}
    by: [cluster, namespace]

  # Shows which namespace is behind on which link.
  - name: pulsar-namespace-replication
    aggregate:
      - pulsar_replication_rate_*{topic!=""}
      - pulsar_replication_throughput_*{topic!=""}
      - pulsar_replication_backlog{topic!=""}
      - pulsar_replication_delay_in_seconds{topic!=""}
      - pulsar_replication_*connected_count{topic!=""}
    by: [cluster, namespace, remote_cluster]

# Pulsar on a budget: the 500 busiest or most backlogged topics by name, the rest as __other__.
#
# The same series as the `pulsar` pack, at a cost that does not grow with the number of topics.
# Each namespace has its own __other__, so sums by namespace or cluster are still whole.
rules:
  # Writes the global_* totals, and drops the series of ledgers, producers and consumers.
  - use: pulsar-partitions

  # The three rules have the same `top`, so they name the same topics.
  - name: pulsar-top-traffic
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
    top: &top
      count: 500
      of: topic
      rank_by: [pulsar_msg_backlog, pulsar_rate_in]
      fold: [subscription]

  # The subscriptions of a topic that is not named become __other__ too.
  - name: pulsar-top-subscriptions
    aggregate:
      - pulsar_subscription_back_log{topic!=""}
      - pulsar_subscription_storage_backlog_age_seconds{topic!=""}
      - pulsar_subscription_unacked_messages{topic!=""}
      - pulsar_subscription_blocked_on_unacked_messages{topic!=""}
    without: [partition, instance, __target_labels__]
    relabel_configs: *partition-suffix
    top: *top

  # Each link keeps its `remote_cluster`, also under __other__.
  - name: pulsar-top-replication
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
    top: *top

  # A family that a newer broker prints for each topic would break the budget. Nothing says how to
  # merge it, so it is dropped, and named in the log and on the status page.
  - name: pulsar-top-unknown
    drop: '{topic!=""}'
    warn: they have a topic label and the pack does not know them, so they are dropped. To serve them, aggregate them before the pack

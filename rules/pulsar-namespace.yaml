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
      - pulsar_storage_offloaded_size{topic!="", subscription=""}
      - pulsar_subscriptions_count{topic!=""}
    without: &below-namespace [topic, partition, subscription, instance, __target_labels__]
    continue: true

  # The same from the OpenTelemetry endpoint.
  - name: pulsar-namespace-otel-storage
    aggregate:
      - pulsar_broker_topic_storage_size_bytes{pulsar_topic!=""}
      - pulsar_broker_topic_storage_logical_size_bytes{pulsar_topic!=""}
      - pulsar_broker_topic_storage_offloaded_size_bytes{pulsar_topic!=""}
      - pulsar_broker_topic_subscription_count{pulsar_topic!=""}
    by: [pulsar_cluster, pulsar_tenant, pulsar_namespace]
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
      - pulsar_storage_backlog_size{topic!=""}
      - pulsar_storage_backlog_age_seconds{topic!=""}
      - pulsar_producers_count{topic!=""}
      - pulsar_consumers_count{topic!=""}
    without: *below-namespace

  # Subscription names can be as many as topics, so they go too.
  - name: pulsar-namespace-subscriptions
    aggregate:
      - pulsar_subscription_back_log{topic!=""}
      - pulsar_subscription_storage_backlog_age_seconds{topic!=""}
      - pulsar_subscription_unacked_messages{topic!=""}
      - pulsar_subscription_blocked_on_unacked_messages{topic!=""}
    without: *below-namespace

  # Shows which namespace is behind on which link.
  - name: pulsar-namespace-replication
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
    without: *below-namespace

  # The same from the OpenTelemetry endpoint.
  - name: pulsar-namespace-otel
    aggregate:
      - pulsar_broker_topic_message_incoming_count_total{pulsar_topic!=""}
      - pulsar_broker_topic_message_incoming_size_bytes_total{pulsar_topic!=""}
      - pulsar_broker_topic_message_outgoing_count_total{pulsar_topic!=""}
      - pulsar_broker_topic_message_outgoing_size_bytes_total{pulsar_topic!=""}
      - pulsar_broker_topic_producer_count{pulsar_topic!=""}
      - pulsar_broker_topic_consumer_count{pulsar_topic!=""}
      - pulsar_broker_topic_storage_backlog_size_bytes{pulsar_topic!=""}
      - pulsar_broker_topic_storage_backlog_age_seconds{pulsar_topic!=""}
      - pulsar_broker_managed_ledger_backlog_count{pulsar_topic!=""}
      - pulsar_broker_consumer_message_unack_count{pulsar_topic!=""}
      - pulsar_broker_consumer_blocked{pulsar_topic!=""}
      - pulsar_broker_consumer_blocked_ratio{pulsar_topic!=""}
      - pulsar_broker_replication_message_incoming_count{pulsar_topic!=""}
      - pulsar_broker_replication_message_incoming_size{pulsar_topic!=""}
      - pulsar_broker_replication_message_outgoing_count{pulsar_topic!=""}
      - pulsar_broker_replication_message_outgoing_size{pulsar_topic!=""}
      - pulsar_broker_replication_message_expired_count{pulsar_topic!=""}
      - pulsar_broker_replication_message_dropped_count{pulsar_topic!=""}
      - pulsar_broker_replication_message_backlog_count{pulsar_topic!=""}
      - pulsar_broker_replication_message_backlog_age_seconds{pulsar_topic!=""}
    by: [pulsar_cluster, pulsar_tenant, pulsar_namespace, pulsar_replication_remote_cluster_name]

  # A family that a newer broker prints for each topic would undo the saving. Nothing says how to
  # merge it, so it is dropped, and named in the log and on the status page.
  - name: pulsar-namespace-unknown
    drop: ['{topic!=""}', '{pulsar_topic!=""}', '{pulsar_managed_ledger_name!=""}']
    warn: they have a topic label and the pack does not know them, so they are dropped. To serve them, aggregate them before the pack

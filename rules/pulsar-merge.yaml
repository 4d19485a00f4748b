# Pulsar, second stage: merges sidecars that run the pulsar pack into topic and global totals.
#
# The result is what one promprune gives with the `pulsar` pack over all the brokers. Broker and
# JVM series pass through, each with the `instance` of its sidecar.
rules:
  # Only from global_*: the sidecars have already counted their topics into it. A merged counter
  # gets its `rollup` label back.
  - name: pulsar-merge-global
    aggregate: global_pulsar_*
    without: &sidecar [instance, __target_labels__, rollup]

  # A topic's partitions live on several brokers, so each sidecar has a part of the topic.
  - name: pulsar-merge-topics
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
      - pulsar_subscription_back_log{topic!=""}
      - pulsar_subscription_storage_backlog_age_seconds{topic!=""}
      - pulsar_subscription_unacked_messages{topic!=""}
      - pulsar_subscription_blocked_on_unacked_messages{topic!=""}
      - pulsar_replication_rate_in{topic!=""}
      - pulsar_replication_rate_out{topic!=""}
      - pulsar_replication_rate_expired{topic!=""}
      - pulsar_replication_throughput_in{topic!=""}
      - pulsar_replication_throughput_out{topic!=""}
      - pulsar_replication_backlog{topic!=""}
      - pulsar_replication_delay_in_seconds{topic!=""}
      - pulsar_replication_connected_count{topic!=""}
      - pulsar_replication_disconnected_count{topic!=""}
    without: *sidecar

  # So has each sidecar a part of a namespace.
  - name: pulsar-merge-namespaces
    aggregate:
      - namespace_pulsar_*
      - pulsar_storage_size{namespace!="", topic=""}
      - pulsar_broker_topic_storage_size_bytes{pulsar_namespace!="", pulsar_topic=""}
    without: *sidecar

  # The topics of sidecars that read the OpenTelemetry endpoint.
  - name: pulsar-merge-otel-topics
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
    without: *sidecar

# Pulsar at a fixed size: the 500 busiest or most backlogged topics by name, the rest as __other__.
#
# The same series as the `pulsar` pack, at a cost that does not grow with the number of topics.
# Each namespace has its own __other__, so sums by namespace or cluster are still whole.

# `top` bounds the topics. This folds any other flood, such as one of subscriptions.
budget: auto

rules:
  # Says who uses the disks. It comes before the rules that drop a topic's size, so the name is free.
  - name: pulsar-top-storage-by-namespace
    aggregate: pulsar_storage_size{topic!="", subscription=""}
    without: &below-namespace [topic, partition, subscription, instance, __target_labels__]
    continue: true

  # The same from the OpenTelemetry endpoint.
  - name: pulsar-top-otel-storage-by-namespace
    aggregate: pulsar_broker_topic_storage_size_bytes{pulsar_topic!=""}
    by: &namespace [pulsar_cluster, pulsar_tenant, pulsar_namespace]
    continue: true

  # Writes the global_* totals, and drops the series of ledgers, producers and consumers.
  - use: pulsar-partitions

  # One counter to bill a namespace from, however its topics come and go. The topics keep the plain
  # name, so a sum over that counts nothing twice.
  - name: pulsar-top-bytes-by-namespace
    aggregate:
      - pulsar_in_bytes_total{topic!=""}
      - pulsar_out_bytes_total{topic!=""}
    without: *below-namespace
    as: namespace_*
    continue: true

  # The same from the OpenTelemetry endpoint.
  - name: pulsar-top-otel-bytes-by-namespace
    aggregate:
      - pulsar_broker_topic_message_incoming_size_bytes_total{pulsar_topic!=""}
      - pulsar_broker_topic_message_outgoing_size_bytes_total{pulsar_topic!=""}
    by: *namespace
    as: namespace_*
    continue: true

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
    relabel_configs: &whole-topic
      - {source_labels: [topic], regex: '(.+)-partition-\d+', target_label: topic}
      - {source_labels: [topic], regex: 'segment://(.+)/[0-9a-f]{4}-[0-9a-f]{4}-\d+', target_label: topic, replacement: 'topic://$1'}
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
    relabel_configs: *whole-topic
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
    relabel_configs: *whole-topic
    top: *top

  # The same from the OpenTelemetry endpoint. There every series has the attributes of its broker's
  # process and host, and those go too.
  - name: pulsar-top-otel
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
    without: [pulsar_partition_index, pulsar_managed_ledger_name, pulsar_subscription_type, instance, __target_labels__]
    relabel_configs:
      - {regex: '(host|os|process|container|telemetry|otel|k8s_(pod|node|container))_.+|service_(name|version|instance_id)', action: labeldrop}
      - {source_labels: [pulsar_topic], regex: 'segment://(.+)/[0-9a-f]{4}-[0-9a-f]{4}-\d+', target_label: pulsar_topic, replacement: 'topic://$1'}
    top:
      count: 500
      of: pulsar_topic
      rank_by: [pulsar_broker_topic_storage_backlog_size_bytes, pulsar_broker_topic_message_incoming_count_total]
      fold: [pulsar_subscription_name]

  # A family that a newer broker prints for each topic would undo the saving. Nothing says how to
  # merge it, so it is dropped, and named in the log and on the status page.
  - name: pulsar-top-unknown
    drop: ['{topic!=""}', '{pulsar_topic!=""}', '{pulsar_managed_ledger_name!=""}']
    warn: they have a topic label and the pack does not know them, so they are dropped. To serve them, aggregate them before the pack

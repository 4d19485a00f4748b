# Pulsar: as the pulsar pack, and also what the stock Grafana dashboards read.
#
# Each family keeps its name, at the coarsest level at which the dashboards of the Apache Helm chart,
# apache/pulsar, StreamNative and DataStax give the same numbers, however promprune is run.
# promprune's query API keeps the same dashboards working at a far lower cost.
rules:
  # The subscriptions that are kept below, with one name for a topic's readers, as in the pulsar pack.
  - name: pulsar-dashboards-readers
    relabel: >-
      {__name__=~"pulsar_subscription_(back_log|delayed|unacked_messages|msg_(rate_out|throughput_out|rate_redeliver))",
      subscription=~".*[rR]eader-[0-9a-f]{10,32}|healthCheck-.{36}"}
    relabel_configs:
      - source_labels: [subscription]
        regex: '(.+-)?(?:reader|multiTopicsReader)-[0-9a-f]{10}|Reader-[0-9a-f]{32}|(healthCheck-)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}'
        target_label: subscription
        replacement: '${1}${2}__reader__'

  # The overview takes sum(avg(x) by (topic)). Were partitions merged, each broker with a part of a
  # topic would give a series of that name, and avg would divide the topic among them.
  - name: pulsar-dashboards-overview
    keep:
      - pulsar_rate_in
      - pulsar_rate_out
      - pulsar_throughput_in
      - pulsar_throughput_out
      - pulsar_msg_backlog
      - pulsar_producers_count
      - pulsar_consumers_count
      - pulsar_subscriptions_count
      - pulsar_storage_size
      - pulsar_subscription_unacked_messages
      - pulsar_replication_rate_in
      - pulsar_replication_rate_out
      - pulsar_replication_throughput_in
      - pulsar_replication_throughput_out

  # The topic dashboard's menu is made from those, so it lists partitions, and its panels need them.
  - name: pulsar-dashboards-topics
    keep:
      - pulsar_storage_backlog_size
      - pulsar_storage_backlog_quota_limit
      - pulsar_storage_offloaded_size
      - pulsar_storage_write_rate
      - pulsar_storage_read_rate
      - pulsar_replication_backlog
      - pulsar_subscription_back_log
      - pulsar_subscription_delayed
      - pulsar_subscription_msg_rate_out
      - pulsar_subscription_msg_throughput_out
      - pulsar_subscription_msg_rate_redeliver
      - pulsar_consumer_msg_rate_redeliver

  # The same dashboard's two heat maps, which are half of this pack's series.
  - name: pulsar-dashboards-heat-maps
    keep:
      - pulsar_storage_write_latency_le_*
      - pulsar_storage_write_latency_overflow
      - pulsar_entry_size_le_*
      - pulsar_entry_size_overflow

  # Only the namespace dashboards read this. The rule continues, for the global_* total.
  - name: pulsar-dashboards-namespaces
    aggregate: pulsar_storage_write_latency_count{topic!=""}
    without: [topic, partition, subscription, instance, __target_labels__]
    continue: true

  # DataStax's dashboards list the brokers by this family.
  - name: pulsar-dashboards-broker-menu
    aggregate: pulsar_ml_AddEntryBytesRate
    without: [namespace]

  - use: pulsar

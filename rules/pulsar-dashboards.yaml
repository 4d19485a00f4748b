# Pulsar: as the pulsar pack, and also what the stock Grafana dashboards read.
#
# Each family keeps its name, at the coarsest level that serves the dashboards of the Apache Helm
# chart, apache/pulsar, StreamNative and DataStax. The rules continue, to feed the global_* totals.
rules:
  # The topic dashboard's storage panels and heat maps, and the overview's largest topics.
  - name: pulsar-dashboards-topics
    aggregate:
      - pulsar_subscriptions_count{topic!=""}
      - pulsar_storage_size{topic!="", subscription=""}
      - pulsar_storage_backlog_size{topic!="", subscription=""}
      - pulsar_storage_offloaded_size{topic!="", subscription=""}
      - pulsar_storage_write_rate{topic!="", subscription=""}
      - pulsar_storage_read_rate{topic!="", subscription=""}
      - pulsar_storage_backlog_quota_limit{topic!=""}
      - pulsar_storage_write_latency_le_*{topic!="", subscription=""}
      - pulsar_storage_write_latency_overflow{topic!="", subscription=""}
      - pulsar_entry_size_le_*{topic!="", subscription=""}
      - pulsar_entry_size_overflow{topic!="", subscription=""}
    by: [cluster, namespace, topic]
    relabel_configs:
      - {source_labels: [topic], regex: '(.+)-partition-\d+', target_label: topic}
    continue: true

  # The topic dashboard's delivery panels. The consumer's is there only if the broker prints it.
  - name: pulsar-dashboards-subscriptions
    aggregate:
      - pulsar_subscription_msg_rate_out{topic!=""}
      - pulsar_subscription_msg_throughput_out{topic!=""}
      - pulsar_subscription_msg_rate_redeliver{topic!=""}
      - pulsar_subscription_delayed{topic!=""}
      - pulsar_consumer_msg_rate_redeliver{topic!=""}
    by: [cluster, namespace, topic, subscription, consumer_name]
    relabel_configs:
      - {source_labels: [topic], regex: '(.+)-partition-\d+', target_label: topic}
    continue: true

  # Only the namespace dashboards read this.
  - name: pulsar-dashboards-namespaces
    aggregate: pulsar_storage_write_latency_count{topic!="", subscription=""}
    by: [cluster, namespace]
    continue: true

  # DataStax's dashboards list the brokers by this family.
  - name: pulsar-dashboards-broker-menu
    aggregate: pulsar_ml_AddEntryBytesRate
    without: [namespace]
    continue: true

  - use: pulsar

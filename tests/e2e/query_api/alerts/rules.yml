groups:
  - name: pulsar
    concurrency: 4
    rules:
      - alert: TopicBacklog
        expr: pulsar_msg_backlog{topic="persistent://shop/prod/audit"} > 1000
      - alert: PartitionBacklog
        expr: pulsar_msg_backlog{topic="persistent://shop/prod/orders-partition-1"} > 1000
      - alert: AnyPartitionBacklog
        expr: pulsar_msg_backlog{job="broker", site="eu"} > 1000
        for: 2s
      - alert: SubscriptionBacklog
        expr: sum by (topic, subscription) (pulsar_subscription_back_log) > 1000
      - alert: NamespaceBacklog
        expr: sum by (namespace) (pulsar_msg_backlog) > 5000
      - alert: ClusterSize
        expr: sum by (cluster) (pulsar_storage_logical_size) > 10000
      - alert: BrokerBacklog
        expr: sum by (instance) (pulsar_msg_backlog) > 1000
      - alert: PartitionSkew
        expr: max(pulsar_msg_backlog{topic=~".*/orders-partition-.*"}) / avg(pulsar_msg_backlog{topic=~".*/orders-partition-.*"}) > 2
      - alert: BacklogQuota
        expr: pulsar_storage_backlog_size / pulsar_storage_backlog_quota_limit > 0.8
      - alert: ConsumersFallBehind
        expr: pulsar_rate_out / pulsar_rate_in < 0.5
      - alert: NoConsumers
        expr: pulsar_consumers_count == 0
      - alert: NoConsumersWithBacklog
        expr: pulsar_rate_out == 0 and on (topic) pulsar_msg_backlog > 1000
      - alert: NothingDelivered
        expr: rate(pulsar_out_messages_total[15s]) == 0
      - alert: NamespaceDeliversNothing
        expr: sum by (namespace) (irate(pulsar_out_messages_total{namespace="shop/test"}[15s])) == 0
      - alert: TopicGone
        expr: absent(pulsar_rate_in{topic="persistent://shop/prod/invoices"})

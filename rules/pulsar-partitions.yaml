# Pulsar: traffic and backlog for each partition, the rest as global_* totals for the cluster.
#
# The base of the other Pulsar packs, which go on to merge the partitions. Broker and JVM series,
# namespace-level series and families that are not named here pass through. Each family is dropped
# by its name and not by a prefix, so that what a newer broker adds is never lost.
rules:
  # Each client adds series, and a consumer's counters repeat its subscription's under one name.
  - name: pulsar-clients
    drop:
      - pulsar_producer_msg_rate_in
      - pulsar_producer_msg_throughput_in
      - pulsar_producer_msg_average_Size
      - pulsar_consumer_msg_rate_out
      - pulsar_consumer_msg_rate_redeliver
      - pulsar_consumer_msg_throughput_out
      - pulsar_consumer_unacked_messages
      - pulsar_consumer_blocked_on_unacked_messages
      - pulsar_consumer_available_permits
      - pulsar_consumer_msg_ack_rate{topic!=""}
      - pulsar_out_bytes_total{consumer_name!=""}
      - pulsar_out_bytes_total{consumer_id!=""}
      - pulsar_out_messages_total{consumer_name!=""}
      - pulsar_out_messages_total{consumer_id!=""}

  # A broker prints these by topic or by namespace, never both, so either may count in the total.
  # With a `subscription` label, a storage series is about a transaction log, not about the topic.
  - name: pulsar-global
    aggregate:
      - pulsar_rate_in{namespace!=""}
      - pulsar_rate_out{namespace!=""}
      - pulsar_throughput_in{namespace!=""}
      - pulsar_throughput_out{namespace!=""}
      - pulsar_msg_backlog{namespace!=""}
      - pulsar_topics_count{namespace!=""}
      - pulsar_producers_count{namespace!=""}
      - pulsar_consumers_count{namespace!=""}
      - pulsar_subscriptions_count{namespace!=""}
      - pulsar_storage_backlog_age_seconds{namespace!=""}
      - pulsar_storage_size{namespace!="", subscription=""}
      - pulsar_storage_logical_size{namespace!="", subscription=""}
      - pulsar_storage_backlog_size{namespace!="", subscription=""}
      - pulsar_storage_offloaded_size{namespace!="", subscription=""}
      - pulsar_storage_write_rate{namespace!="", subscription=""}
      - pulsar_storage_read_rate{namespace!="", subscription=""}
      - pulsar_storage_write_latency_le_*{namespace!="", subscription=""}
      - pulsar_storage_write_latency_overflow{namespace!="", subscription=""}
      - pulsar_storage_write_latency_count{namespace!="", subscription=""}
      - pulsar_storage_write_latency_sum{namespace!="", subscription=""}
      - pulsar_entry_size_le_overflow{namespace!="", subscription=""}
    by: [cluster]
    as: global_*
    continue: true

  # From topics only: a namespace's counter falls part of the way when one of its topics is
  # unloaded, which would be taken for a restart and counted again.
  - name: pulsar-global-counters
    aggregate:
      - pulsar_in_bytes_total{topic!=""}
      - pulsar_in_messages_total{topic!=""}
      - pulsar_out_bytes_total{topic!=""}
      - pulsar_out_messages_total{topic!=""}
    by: [cluster]
    as: global_*
    continue: true

  # Signs of trouble whose detail is dropped below. An alert can read the total instead.
  - name: pulsar-global-trouble
    aggregate:
      - pulsar_publish_rate_limit_times
      - pulsar_subscription_unacked_messages
      - pulsar_subscription_msg_rate_redeliver
      - pulsar_subscription_msg_rate_expired
      - pulsar_subscription_total_msg_expired
      - pulsar_subscription_msg_drop_rate
      - pulsar_subscription_dispatch_throttled_msg_events
      - pulsar_subscription_dispatch_throttled_bytes_events
      - pulsar_compaction_failed_count
      - pulsar_ml_AddEntryErrors
      - pulsar_ml_ReadEntriesErrors
      - pulsar_ml_cursor_persistLedgerErrors
      - pulsar_ml_cursor_persistZookeeperErrors
    by: [cluster, reason]
    as: global_*
    continue: true

  # One link can fail while the others are well, so each keeps its own total.
  - name: pulsar-global-replication
    aggregate:
      - pulsar_replication_rate_in
      - pulsar_replication_rate_out
      - pulsar_replication_rate_expired
      - pulsar_replication_throughput_in
      - pulsar_replication_throughput_out
      - pulsar_replication_backlog
      - pulsar_replication_delay_in_seconds
      - pulsar_replication_connected_count
      - pulsar_replication_disconnected_count
    by: [cluster, remote_cluster]
    as: global_*
    continue: true

  # Managed-ledger internals. The broker-wide pulsar_ml_cache_* and pulsar_ml_count stay.
  - name: pulsar-managed-ledgers
    drop:
      - '{__name__=~"pulsar_ml_cursor_(persist(Ledger|Zookeeper)(Succeed|Errors)|(read|write)Ledger(Logical)?Size|nonContiguousDeletedMessagesRange)"}'
      - '{__name__=~"pulsar_ml_AddEntry((WithReplicas)?BytesRate|MessagesRate|Succeed|Errors)"}'
      - '{__name__=~"pulsar_ml_ReadEntries((Bytes|OpsCacheMisses)?Rate|Succeeded|Errors)"}'
      - '{__name__=~"pulsar_ml_((Ledger)?AddEntryLatency|LedgerSwitchLatency|EntrySize)Buckets(_OVERFLOW)?"}'
      - pulsar_ml_MarkDeleteRate
      - pulsar_ml_NumberOfMessagesInBacklog
      - pulsar_ml_StoredMessagesSize

  # 35 of a topic's lines are buckets. Write latency lives on as global_*.
  - name: pulsar-buckets
    drop:
      - '{__name__=~"pulsar_storage_(ledger_)?write_latency_(le_.+|overflow|count|sum)", topic!=""}'
      - '{__name__=~"pulsar_entry_size_(le_.+|overflow|count|sum)", topic!=""}'

  # Storage and housekeeping by topic. The admin API's topic stats have these when needed.
  - name: pulsar-topic-detail
    drop:
      - pulsar_storage_size{topic!=""}
      - pulsar_storage_logical_size{topic!=""}
      - pulsar_storage_backlog_size{topic!="", subscription!=""} # a transaction log's
      - pulsar_storage_offloaded_size{topic!=""}
      - pulsar_storage_write_rate{topic!=""}
      - pulsar_storage_read_rate{topic!=""}
      - pulsar_storage_read_cache_misses_rate{topic!=""}
      - pulsar_storage_backlog_quota_exceeded_evictions_total{topic!=""}
      - pulsar_storage_backlog_quota_limit
      - pulsar_storage_backlog_quota_limit_time
      - pulsar_subscriptions_count{topic!=""}
      - '{__name__=~"pulsar_delayed_message_index_(size_bytes|loaded|bucket_(total|snapshot_size_bytes|op_count|op_latency_ms(_count|_sum)?))", topic!=""}'
      - pulsar_txn_tb_active_total{topic!=""}
      - pulsar_txn_tb_aborted_total{topic!=""}
      - pulsar_txn_tb_committed_total{topic!=""}
      - pulsar_average_msg_size
      - pulsar_publish_rate_limit_times
      - '{__name__=~"pulsar_compaction_((removed_event|succeed|failed)_count|duration_time_in_mills|(read|write)_throughput|compacted_entries_(count|size))"}'
      - '{__name__=~"pulsar_compaction_latency_(le_.+|overflow|count|sum)"}'

  # A subscription keeps its backlog and its unacknowledged messages.
  - name: pulsar-subscription-detail
    drop:
      - pulsar_subscription_back_log_no_delayed
      - pulsar_subscription_consumers_count
      - pulsar_subscription_msg_rate_out
      - pulsar_subscription_msg_rate_redeliver
      - pulsar_subscription_msg_rate_expired
      - pulsar_subscription_msg_throughput_out
      - pulsar_subscription_msg_ack_rate
      - pulsar_subscription_msg_drop_rate
      - pulsar_subscription_total_msg_expired
      - '{__name__=~"pulsar_subscription_last_(acked|consumed|consumed_flow|expire|mark_delete_advanced)_timestamp"}'
      - '{__name__=~"pulsar_subscription_filter_(processed|accepted|rejected|rescheduled)_msg_count"}'
      - pulsar_subscription_dispatch_throttled_msg_events
      - pulsar_subscription_dispatch_throttled_bytes_events
      - pulsar_subscription_delayed_message_index_size_bytes
      - pulsar_subscription_delayed{topic!=""}
      - pulsar_subscription_in_replay{topic!=""}

  # This flag costs a series only while it is raised.
  - name: pulsar-not-blocked
    drop: pulsar_subscription_blocked_on_unacked_messages
    where: '== 0'

  # Pulsar 2 prints a constant 0 for these. Left alone, it would pass for the dropped total.
  - name: pulsar-placeholders
    drop:
      - pulsar_storage_size{namespace=""}
      - pulsar_storage_logical_size{namespace=""}
      - pulsar_storage_write_rate{namespace=""}
      - pulsar_storage_read_rate{namespace=""}
      - pulsar_subscriptions_count{namespace=""}

  # Offload and transaction errors and timings are enough by namespace.
  - name: pulsar-offload-and-transactions
    aggregate:
      - '{__name__=~"brk_ledgeroffloader_((read_)?offload_(error|rate)|write_storage_error|read_bytes|delete_offload_ops|read_(offload_index|offload_data|ledger)_latency)(_total|_created|_count|_sum)?", topic!=""}'
      - '{__name__=~"pulsar_txn_(tb_client_(abort|commit)_(failed|latency)|tp_(committed_count|aborted_count|commit_latency))(_total|_created|_count|_sum)?", topic!=""}'
    without: [topic, subscription]

  # A reader makes up a new subscription each time that it is created, and so does a table view or a
  # health check. These are the forms of the Java, C++ and .NET clients. A role prefix stays.
  - name: pulsar-readers
    relabel: >-
      {__name__=~"pulsar_(subscription_(back_log|storage_backlog_age_seconds|(blocked_on_)?unacked_messages)|out_(bytes|messages)_total)",
      subscription=~".*[rR]eader-[0-9a-f]{10,32}|healthCheck-.{36}"}
    relabel_configs:
      - source_labels: [subscription]
        regex: &reader '(.+-)?(?:reader|multiTopicsReader)-[0-9a-f]{10}|Reader-[0-9a-f]{32}|(healthCheck-)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}'
        target_label: subscription
        replacement: &one-name '${1}${2}__reader__'

  # The rest is for the broker's OpenTelemetry endpoint, which has names and labels of its own.

  # A transaction log is not a topic, and its entries are not messages that wait.
  - name: pulsar-otel-transaction-logs
    drop: 'pulsar_broker_managed_ledger_backlog_count{pulsar_managed_ledger_name=~".*(__transaction_pending_ack|/__transaction_log_[0-9]+)"}'

  # A gauge's total includes the overflow series, in which the broker adds up what is over its limit.
  # A counter's does not: that sum falls when a topic leaves it, which would be taken for a restart.
  - name: pulsar-otel-global
    aggregate:
      - pulsar_broker_topic_producer_count
      - pulsar_broker_topic_consumer_count
      - pulsar_broker_topic_storage_backlog_size_bytes
      - pulsar_broker_topic_storage_backlog_age_seconds
      - pulsar_broker_topic_subscription_count
      - pulsar_broker_topic_storage_size_bytes
      - pulsar_broker_topic_storage_logical_size_bytes
      - pulsar_broker_topic_storage_offloaded_size_bytes
      - pulsar_broker_managed_ledger_backlog_count
      - pulsar_broker_consumer_message_unack_count
      - pulsar_broker_replication_message_backlog_count
      - pulsar_broker_replication_message_backlog_age_seconds
      - pulsar_broker_topic_message_incoming_count_total{pulsar_topic!=""}
      - pulsar_broker_topic_message_incoming_size_bytes_total{pulsar_topic!=""}
      - pulsar_broker_topic_message_outgoing_count_total{pulsar_topic!=""}
      - pulsar_broker_topic_message_outgoing_size_bytes_total{pulsar_topic!=""}
      - pulsar_broker_topic_storage_entry_incoming_count_total{pulsar_topic!=""}
      - pulsar_broker_topic_storage_entry_outgoing_count_total{pulsar_topic!=""}
      - pulsar_broker_replication_message_incoming_count{pulsar_topic!=""}
      - pulsar_broker_replication_message_incoming_size{pulsar_topic!=""}
      - pulsar_broker_replication_message_outgoing_count{pulsar_topic!=""}
      - pulsar_broker_replication_message_outgoing_size{pulsar_topic!=""}
      - pulsar_broker_replication_message_expired_count{pulsar_topic!=""}
      - pulsar_broker_replication_message_dropped_count{pulsar_topic!=""}
    by: [pulsar_cluster, pulsar_replication_remote_cluster_name]
    as: global_*
    continue: true

  # Signs of trouble whose detail is dropped below, each with its outcome.
  - name: pulsar-otel-global-trouble
    aggregate:
      - pulsar_broker_topic_publish_rate_limit_count_total{pulsar_topic!=""}
      - pulsar_broker_topic_storage_backlog_quota_eviction_count_total{pulsar_topic!=""}
      - pulsar_broker_topic_compaction_operation_count_total{pulsar_topic!=""}
      - pulsar_broker_consumer_message_redeliver_count_total{pulsar_topic!=""}
      - pulsar_broker_producer_message_drop_count_total{pulsar_topic!=""}
      - pulsar_broker_managed_ledger_message_incoming_count{pulsar_managed_ledger_name!=""}
      - pulsar_broker_managed_ledger_message_outgoing_count{pulsar_managed_ledger_name!=""}
      - pulsar_broker_managed_ledger_persist_operation_count_total{pulsar_managed_ledger_name!=""}
      - pulsar_broker_managed_ledger_persist_mds_operation_count_total{pulsar_managed_ledger_name!=""}
      - pulsar_broker_managed_ledger_cursor_persist_unacked_ranges_truncated_total{pulsar_managed_ledger_name!=""}
      - pulsar_broker_managed_ledger_cursor_persist_batch_deleted_indexes_truncated_total{pulsar_managed_ledger_name!=""}
      - pulsar_broker_topic_transaction_buffer_client_operation_count_total{pulsar_topic!=""}
      - pulsar_broker_transaction_pending_ack_store_transaction_count_total{pulsar_topic!=""}
    by:
      - pulsar_cluster
      - pulsar_backlog_quota_type
      - pulsar_compaction_status
      - pulsar_managed_ledger_operation_status
      - pulsar_managed_ledger_cursor_operation_status
      - pulsar_transaction_status
      - pulsar_transaction_buffer_client_operation_status
      - pulsar_transaction_pending_ack_store_operation_status
    as: global_*
    continue: true

  # What is printed for each client, ledger and cursor, and a topic's storage and housekeeping.
  - name: pulsar-otel-detail
    drop:
      - pulsar_broker_producer_message_incoming_count_total
      - pulsar_broker_producer_message_incoming_size_bytes_total
      - pulsar_broker_producer_message_drop_count_total
      - pulsar_broker_consumer_message_outgoing_count_total
      - pulsar_broker_consumer_message_outgoing_size_bytes_total
      - pulsar_broker_consumer_message_ack_count_total
      - pulsar_broker_consumer_message_redeliver_count_total
      - pulsar_broker_consumer_permit_count
      - '{__name__=~"pulsar_broker_managed_ledger_message_(incoming_(count|cache_miss_count|size_bytes_total)|outgoing_(count|(logical|replicated)_size_bytes_total)|range_count)"}'
      - '{__name__=~"pulsar_broker_managed_ledger_(mark_delete_count|persist_(mds_)?operation_count|cursor_((incoming|outgoing(_logical)?)_size|persist_(unacked_ranges|batch_deleted_indexes)_truncated))_total"}'
      - '{__name__=~"pulsar_broker_topic_compaction_(duration_seconds|(operation|removed_message|compacted_entry)_count_total|(incoming|outgoing|compacted_entry)_size_bytes_total)"}'
      - pulsar_broker_topic_storage_size_bytes{pulsar_topic!=""}
      - pulsar_broker_topic_storage_logical_size_bytes{pulsar_topic!=""}
      - pulsar_broker_topic_storage_offloaded_size_bytes{pulsar_topic!=""}
      - pulsar_broker_topic_subscription_count{pulsar_topic!=""}
      - pulsar_broker_topic_storage_entry_incoming_count_total
      - pulsar_broker_topic_storage_entry_outgoing_count_total
      - pulsar_broker_topic_storage_backlog_quota_limit_size_bytes
      - pulsar_broker_topic_storage_backlog_quota_limit_time_seconds
      - pulsar_broker_topic_storage_backlog_quota_eviction_count_total
      - pulsar_broker_topic_subscription_delayed_entry_count
      - pulsar_broker_topic_publish_rate_limit_count_total
      - pulsar_broker_topic_transaction_count
      - pulsar_broker_topic_transaction_buffer_client_operation_count_total
      - pulsar_broker_transaction_pending_ack_store_transaction_count_total

  # This flag costs a series only while it is raised. Older exporters add a unit to its name.
  - name: pulsar-otel-not-blocked
    drop: [pulsar_broker_consumer_blocked, pulsar_broker_consumer_blocked_ratio]
    where: '== 0'

  # No rule can tell which topics are in this series.
  - name: pulsar-otel-overflow
    keep: pulsar_broker_*{otel_metric_overflow="true"}
    warn: the broker has more of them than its OpenTelemetry limit, so topics are missing and totals fall short. Raise OTEL_JAVA_METRICS_CARDINALITY_LIMIT on the broker

  # A consumer makes up its name, so the consumers of a subscription become one series.
  - name: pulsar-otel-consumers
    relabel: [pulsar_broker_consumer_message_unack_count, pulsar_broker_consumer_blocked, pulsar_broker_consumer_blocked_ratio]
    relabel_configs:
      - {regex: 'pulsar_(consumer|client)_.+', action: labeldrop}
      - {source_labels: [pulsar_subscription_name], regex: *reader, target_label: pulsar_subscription_name, replacement: *one-name}

  # Only a topic's ledger counts its waiting messages. Its name is tenant/namespace/domain/topic.
  - name: pulsar-otel-message-backlog
    relabel: pulsar_broker_managed_ledger_backlog_count
    relabel_configs:
      - {source_labels: [pulsar_managed_ledger_name], regex: &ledger '([^/]+)/([^/]+)/(persistent|segment)/(.+?)(?:-partition-\d+)?', target_label: pulsar_topic, replacement: '$3://$1/$2/$4'}
      - {source_labels: [pulsar_managed_ledger_name], regex: *ledger, target_label: pulsar_tenant, replacement: $1}
      - {source_labels: [pulsar_managed_ledger_name], regex: *ledger, target_label: pulsar_domain, replacement: $3}

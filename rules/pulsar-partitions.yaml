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

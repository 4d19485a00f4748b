# What Pulsar's numbers mean. Pulsar declares nearly all of them gauges, whatever they are.
# A family that is not listed merges by its TYPE line, which for a gauge is a plain sum.
metrics:
  # Counters in the memory of a topic, subscription or cursor. They restart at 0 whenever the
  # topic is loaded again, on this broker or another.
  - match:
      - pulsar_in_bytes_total
      - pulsar_in_messages_total
      - pulsar_out_bytes_total
      - pulsar_out_messages_total
      - pulsar_storage_backlog_quota_exceeded_evictions_total
      - pulsar_subscription_total_msg_expired
      - pulsar_subscription_filter_*_msg_count
      - pulsar_subscription_dispatch_throttled_*_events
      - pulsar_compaction_removed_event_count
      - pulsar_compaction_succeed_count
      - pulsar_compaction_failed_count
      - pulsar_compaction_duration_time_in_mills
      - pulsar_txn_tb_aborted_total
      - pulsar_txn_tb_committed_total
      - pulsar_ml_cursor_persist*
      - pulsar_ml_cursor_*Ledger*Size
    merge: counter

  # Counters of a broker or a transaction coordinator. Several ended in _count before 2.11.
  - match:
      - pulsar_txn_committed_*
      - pulsar_txn_aborted_*
      - pulsar_txn_created_total
      - pulsar_txn_created_count
      - pulsar_txn_timeout_*
      - pulsar_txn_append_log_*
      - pulsar_ml_cache_*_entries_total
      - pulsar_connection_create*_count
      - pulsar_connection_closed_total_count
      - pulsar_topic_load_failed_count
      - pulsar_lb_*_total
      - pulsar_lb_unload_*_count
      - pulsar_lb_bundles_split_count
      - pulsar_sunit_state_chn_*_ops_total
      - pulsar_sunit_state_chn_owner_lookup_total
    merge: counter

  # Named like counters, but they say how many there are now, or were in the last period.
  - match:
      - pulsar_txn_tb_active_total
      - pulsar_delayed_message_index_bucket_total
      - pulsar_sunit_state_chn_owned_su_total
      - pulsar_topic_load_times_count
      - pulsar_topic_load_times_sum
      - pulsar_function_*_1min_total
      - pulsar_sink_*_1min_total
      - pulsar_source_*_1min_total
    merge: sum

  # Here `quantile` is a bucket's range and the value is a count, so they do add up.
  - match: [pulsar_ml_*Buckets, pulsar_delayed_message_index_bucket_op_latency_ms]
    merge: sum

  # A topic is as far behind as its worst partition. -1 is "not known".
  - match:
      - pulsar_storage_backlog_age_seconds
      - pulsar_subscription_storage_backlog_age_seconds
      - pulsar_replication_delay_in_seconds
    merge: max
    ignore: ['< 0']

  # A quota merges like the size or the age that is divided by it. Any negative number is "unlimited".
  - match: pulsar_storage_backlog_quota_limit
    merge: sum
    ignore: ['< 0']
  - match: pulsar_storage_backlog_quota_limit_time
    merge: max
    ignore: ['< 0']

  # The latest time that it happened. 0 is "never".
  - match:
      - pulsar_subscription_last_*_timestamp
      - pulsar_function_last_invocation
      - pulsar_sink_last_invocation
      - pulsar_source_last_invocation
    merge: max
    ignore: [0]

  # Flags stay flags: 1 if any member has it.
  - match:
      - pulsar_subscription_blocked_on_unacked_messages
      - pulsar_consumer_blocked_on_unacked_messages
      - pulsar_version_info
    merge: max

  # 1 is healthy, 0 has failed and -1 has not been checked.
  - match: pulsar_health
    merge: min
    ignore: [-1]

  # Percentages and ready-made percentiles: the worst broker is the one that matters.
  - match:
      - pulsar_lb_*_usage
      - pulsar_lb_resource_usage_stats
      - pulsar_lb_load_rank
      - pulsar_lb_quota_pct_*
      - pulsar_topic_load_time_median_ms
      - pulsar_topic_load_time_*percentile_ms
    merge: max

  # An average counts for as much as the traffic behind it.
  - match: pulsar_average_msg_size
    merge: mean
    weight: pulsar_rate_in
  - match: pulsar_producer_msg_average_Size
    merge: mean
    weight: pulsar_producer_msg_rate_in
  - match: pulsar_topic_load_time_mean_ms
    merge: mean
    weight: pulsar_topic_load_rate_s

  # The OpenTelemetry endpoint declares most types rightly. These running counts it calls gauges.
  - match:
      - pulsar_broker_replication_message_incoming_count
      - pulsar_broker_replication_message_incoming_size
      - pulsar_broker_replication_message_outgoing_count
      - pulsar_broker_replication_message_outgoing_size
      - pulsar_broker_replication_message_expired_count
      - pulsar_broker_replication_message_dropped_count
      - pulsar_broker_managed_ledger_message_incoming_count
      - pulsar_broker_managed_ledger_message_outgoing_count
      - pulsar_broker_managed_ledger_message_incoming_cache_miss_count
      - pulsar_broker_topic_compaction_duration_seconds
      - 'pulsar_broker_topic_transaction_count{pulsar_transaction_status=~"committed|aborted"}'
    merge: counter

  # And these sizes it calls counters.
  - match:
      - pulsar_broker_topic_compaction_compacted_entry_count_total
      - pulsar_broker_topic_compaction_compacted_entry_size_bytes_total
      - pulsar_broker_managed_ledger_inflight_read_limit_bytes_total
      - pulsar_broker_managed_ledger_inflight_read_usage_bytes_total
    merge: sum

  # Its ages, quotas and flags mean what those above do.
  - match:
      - pulsar_broker_topic_storage_backlog_age_seconds
      - pulsar_broker_topic_storage_backlog_quota_limit_time_seconds
      - pulsar_broker_replication_message_backlog_age_seconds
    merge: max
    ignore: ['< 0']
  - match: pulsar_broker_topic_storage_backlog_quota_limit_size_bytes
    merge: sum
    ignore: ['< 0']
  - match: [pulsar_broker_consumer_blocked, pulsar_broker_consumer_blocked_ratio]
    merge: max

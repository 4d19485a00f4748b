rule_files: [pulsar-partitions]
tests:
  - name: a partition keeps its traffic, and its storage survives only in the total
    input: |
      pulsar_rate_in{cluster="c",namespace="t/n",topic="a-partition-0"} 1.5
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a-partition-0"} 100
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a-partition-1"} 200
      pulsar_storage_write_latency_le_5{cluster="c",namespace="t/n",topic="a-partition-0"} 7
      pulsar_entry_size_le_128{cluster="c",namespace="t/n",topic="a-partition-0"} 7
    expect: |
      pulsar_rate_in{cluster="c",namespace="t/n",topic="a-partition-0"} 1.5
      global_pulsar_rate_in{cluster="c"} 1.5
      global_pulsar_storage_size{cluster="c"} 300
      global_pulsar_storage_write_latency_le_5{cluster="c"} 7
    exactly: true

  - name: neither a transaction log nor Pulsar 2's constant zero passes for the storage size
    input: |
      pulsar_storage_size{cluster="c"} 0
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a"} 100
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a",subscription="s"} 5
    expect: |
      global_pulsar_storage_size{cluster="c"} 100
    exactly: true

  - name: managed-ledger series go, but for the broker's own and a total of the errors
    input: |
      pulsar_ml_cursor_readLedgerSize{cluster="c", cursor_name="s", ledger_name="l", namespace="t/n"} 9
      pulsar_ml_AddEntryBytesRate{cluster="c", namespace="t/n/persistent"} 9
      pulsar_ml_AddEntryErrors{cluster="c", namespace="t/n/persistent"} 2
      pulsar_ml_cache_used_size{cluster="c"} 64
      pulsar_ml_count{cluster="c"} 3
    expect: |
      global_pulsar_ml_AddEntryErrors{cluster="c"} 2
      pulsar_ml_cache_used_size{cluster="c"} 64
      pulsar_ml_count{cluster="c"} 3
    exactly: true

  - name: namespace-level series pass through, and only their gauges count in the totals
    input: |
      pulsar_msg_backlog{cluster="c",namespace="t/n",remote_cluster="local"} 4
      pulsar_in_messages_total{cluster="c",namespace="t/n"} 50
      pulsar_entry_size_le_128{cluster="c",namespace="t/n"} 7
      pulsar_consumer_msg_ack_rate{cluster="c",namespace="t/n"} 2
    expect: |
      pulsar_msg_backlog{cluster="c",namespace="t/n",remote_cluster="local"} 4
      pulsar_in_messages_total{cluster="c",namespace="t/n"} 50
      pulsar_entry_size_le_128{cluster="c",namespace="t/n"} 7
      pulsar_consumer_msg_ack_rate{cluster="c",namespace="t/n"} 2
      global_pulsar_msg_backlog{cluster="c"} 4
    exactly: true

  - name: offload errors add up by namespace
    input: |
      # TYPE brk_ledgeroffloader_offload_error counter
      brk_ledgeroffloader_offload_error_total{cluster="c",namespace="t/n",topic="a"} 1
      brk_ledgeroffloader_offload_error_total{cluster="c",namespace="t/n",topic="b"} 2
      brk_ledgeroffloader_offload_error_created{cluster="c",namespace="t/n",topic="b"} 1.7E9
    expect: |
      brk_ledgeroffloader_offload_error_total{cluster="c",namespace="t/n",rollup="true"} 3
    exactly: true

  - name: throttling and expiry are counted for the cluster
    scrapes:
      - input: |
          pulsar_subscription_dispatch_throttled_msg_events{cluster="c",namespace="t/n",topic="a",subscription="s",reason="topic"} 50
          pulsar_subscription_total_msg_expired{cluster="c",namespace="t/n",topic="a",subscription="s"} 70
          pulsar_subscription_total_msg_expired{cluster="c",namespace="t/n",topic="b",subscription="s"} 900
      - input: |
          pulsar_subscription_dispatch_throttled_msg_events{cluster="c",namespace="t/n",topic="a",subscription="s",reason="topic"} 53
          pulsar_subscription_total_msg_expired{cluster="c",namespace="t/n",topic="a",subscription="s"} 74
        expect: |
          global_pulsar_subscription_dispatch_throttled_msg_events{cluster="c",reason="topic"} 3
          global_pulsar_subscription_total_msg_expired{cluster="c"} 4
        exactly: true

  - name: on the OpenTelemetry endpoint, a subscription's consumers become one
    input: |
      pulsar_broker_consumer_message_unack_count{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_topic="a",pulsar_partition_index="0",pulsar_subscription_name="s",pulsar_consumer_name="Z165j",pulsar_consumer_id="0"} 3
      pulsar_broker_consumer_message_unack_count{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_topic="a",pulsar_partition_index="0",pulsar_subscription_name="s",pulsar_consumer_name="1AdVX",pulsar_consumer_id="1"} 4
      pulsar_broker_consumer_blocked{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_topic="a",pulsar_partition_index="0",pulsar_subscription_name="s",pulsar_consumer_name="Z165j",pulsar_consumer_id="0"} 1
      pulsar_broker_consumer_blocked{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_topic="a",pulsar_partition_index="0",pulsar_subscription_name="s",pulsar_consumer_name="1AdVX",pulsar_consumer_id="1"} 1
      pulsar_broker_consumer_permit_count{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_topic="a",pulsar_partition_index="0",pulsar_subscription_name="s",pulsar_consumer_name="1AdVX",pulsar_consumer_id="1"} 1000
    expect: |
      pulsar_broker_consumer_message_unack_count{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_topic="a",pulsar_partition_index="0",pulsar_subscription_name="s"} 7
      pulsar_broker_consumer_blocked{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_topic="a",pulsar_partition_index="0",pulsar_subscription_name="s"} 1
      global_pulsar_broker_consumer_message_unack_count{pulsar_cluster="c"} 7
    exactly: true

  - name: what is over OpenTelemetry's limit counts in a gauge's total, and not in a counter's
    input: |
      pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_topic="a"} 1
      pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c",otel_metric_overflow="true"} 20
      pulsar_broker_topic_message_incoming_count_total{pulsar_cluster="c",otel_metric_overflow="true"} 30
    expect: |
      pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c",otel_metric_overflow="true"} 20
      pulsar_broker_topic_message_incoming_count_total{pulsar_cluster="c",otel_metric_overflow="true"} 30
      global_pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c"} 21
    exactly: true

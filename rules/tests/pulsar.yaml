rule_files: [pulsar]
tests:
  - name: partitions merge into their topic, as a suffix or as a label
    input: |
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a-partition-0"} 1
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a-partition-10"} 2
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="b",partition="0"} 4
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="b",partition="1"} 8
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="c",partition="-1"} 16
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a-partition-0-main-DLQ"} 32
    expect: |
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a"} 3
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="b"} 12
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="c"} 16
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a-partition-0-main-DLQ"} 32
      global_pulsar_msg_backlog{cluster="c"} 63
    exactly: true

  - name: a backlog is as old as its oldest partition's, or unknown
    input: |
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="a-partition-0"} 30
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="a-partition-1"} 50
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="a-partition-2"} -1
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="b-partition-0"} -1
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="b-partition-1"} -1
    expect: |
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="a"} 50
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="b"} -1
      global_pulsar_storage_backlog_age_seconds{cluster="c"} 50

  - name: a delivery is counted for its subscription, and not again for its consumer
    input: |
      pulsar_out_messages_total{cluster="c",namespace="t/n",topic="a",subscription="s"} 10
      pulsar_out_messages_total{cluster="c",namespace="t/n",topic="a",subscription="s",consumer_name="x",consumer_id="0"} 6
      pulsar_out_messages_total{cluster="c",namespace="t/n",topic="a",subscription="s",consumer_name="",consumer_id="1"} 4
      pulsar_out_messages_total{cluster="c",namespace="t/n",topic="a",subscription="u"} 5
    expect: |
      pulsar_out_messages_total{cluster="c",namespace="t/n",topic="a",rollup="true"} 15
      global_pulsar_out_messages_total{cluster="c"} 15
    exactly: true

  - name: a partition that moves to another broker causes no spike
    scrapes:
      - targets:
          broker-0: |
            # TYPE pulsar_in_messages_total gauge
            pulsar_in_messages_total{cluster="c",namespace="t/n",topic="a-partition-0"} 9000
          broker-1: |
            # TYPE pulsar_in_messages_total gauge
            pulsar_in_messages_total{cluster="c",namespace="t/n",topic="a-partition-1"} 7000
        expect: |
          global_pulsar_in_messages_total{cluster="c"} 0
      - targets:
          broker-0: |
            # TYPE pulsar_in_messages_total gauge
            pulsar_in_messages_total{cluster="c",namespace="t/n",topic="a-partition-0"} 9010
            pulsar_in_messages_total{cluster="c",namespace="t/n",topic="a-partition-1"} 3
          broker-1: |
            pulsar_ml_count{cluster="c"} 0
        expect: |
          pulsar_in_messages_total{cluster="c",namespace="t/n",topic="a",rollup="true"} 10
          global_pulsar_in_messages_total{cluster="c"} 10

  - name: one blocked partition flags its subscription, and a healthy one has no flag
    input: |
      pulsar_subscription_blocked_on_unacked_messages{cluster="c",namespace="t/n",topic="a-partition-0",subscription="s"} 0
      pulsar_subscription_blocked_on_unacked_messages{cluster="c",namespace="t/n",topic="a-partition-1",subscription="s"} 1
      pulsar_subscription_blocked_on_unacked_messages{cluster="c",namespace="t/n",topic="a-partition-2",subscription="s"} 1
      pulsar_subscription_blocked_on_unacked_messages{cluster="c",namespace="t/n",topic="a-partition-0",subscription="u"} 0
    expect: |
      pulsar_subscription_blocked_on_unacked_messages{cluster="c",namespace="t/n",topic="a",subscription="s"} 1
    exactly: true

  - name: replication keeps the remote cluster
    input: |
      pulsar_replication_backlog{cluster="c",namespace="t/n",topic="a-partition-0",remote_cluster="east"} 1
      pulsar_replication_backlog{cluster="c",namespace="t/n",topic="a-partition-1",remote_cluster="east"} 2
      pulsar_replication_backlog{cluster="c",namespace="t/n",topic="a-partition-0",remote_cluster="west"} 4
      pulsar_replication_delay_in_seconds{cluster="c",namespace="t/n",topic="a-partition-0",remote_cluster="east"} 7
      pulsar_replication_delay_in_seconds{cluster="c",namespace="t/n",topic="a-partition-1",remote_cluster="east"} 9
    expect: |
      pulsar_replication_backlog{cluster="c",namespace="t/n",topic="a",remote_cluster="east"} 3
      pulsar_replication_backlog{cluster="c",namespace="t/n",topic="a",remote_cluster="west"} 4
      pulsar_replication_delay_in_seconds{cluster="c",namespace="t/n",topic="a",remote_cluster="east"} 9
      global_pulsar_replication_backlog{cluster="c",remote_cluster="east"} 3
      global_pulsar_replication_backlog{cluster="c",remote_cluster="west"} 4
      global_pulsar_replication_delay_in_seconds{cluster="c",remote_cluster="east"} 9
    exactly: true

  - name: a family that the pack does not know passes through, partitions and all
    input: |
      pulsar_subscription_novelty{cluster="c",namespace="t/n",topic="a-partition-0",subscription="s"} 1
      jvm_threads_current{cluster="c"} 80
    expect: |
      pulsar_subscription_novelty{cluster="c",namespace="t/n",topic="a-partition-0",subscription="s"} 1
      jvm_threads_current{cluster="c"} 80
    exactly: true

  - name: a topic's custom label survives, and the labels of its brokers do not
    targets:
      broker-0: pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a-partition-0",tier="gold"} 5000
      broker-1: pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a-partition-1",tier="gold"} 7000
    expect: |
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a",tier="gold"} 12000
      global_pulsar_msg_backlog{cluster="c"} 12000
    exactly: true

  - name: a backlog's size is kept by topic, without that of a transaction log
    input: |
      pulsar_storage_backlog_size{cluster="c",namespace="t/n",topic="a-partition-0"} 100
      pulsar_storage_backlog_size{cluster="c",namespace="t/n",topic="a-partition-1"} 200
      pulsar_storage_backlog_size{cluster="c",namespace="t/n",topic="a-partition-1",subscription="s"} 5
    expect: |
      pulsar_storage_backlog_size{cluster="c",namespace="t/n",topic="a"} 300
      global_pulsar_storage_backlog_size{cluster="c"} 300
    exactly: true

  - name: a subscription of Pulsar 5 is as far behind as its oldest partition
    input: |
      pulsar_subscription_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="a-partition-0",subscription="s"} 600
      pulsar_subscription_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="a-partition-1",subscription="s"} 500
    expect: |
      pulsar_subscription_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="a",subscription="s"} 600
    exactly: true

  - name: a new family is not dropped for starting like an old one
    input: &new |
      pulsar_subscription_msg_lag_seconds{cluster="c",namespace="t/n",topic="a",subscription="s"} 1
      pulsar_producer_send_errors{cluster="c",namespace="t/n",topic="a",producer_name="p"} 2
      pulsar_compaction_lag{cluster="c",namespace="t/n",topic="a"} 3
      pulsar_ml_OffloadErrors{cluster="c",namespace="t/n/persistent"} 4
      pulsar_ml_cursor_recoveryErrors{cluster="c",namespace="t/n",ledger_name="l"} 5
      pulsar_replication_rate_limit_ratio{cluster="c",namespace="t/n",topic="a",remote_cluster="east"} 0.5
    expect: *new
    exactly: true

  - name: the segments of a scalable topic merge, after a split too
    input: |
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="segment://t/n/a/0000-7fff-0"} 1
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="segment://t/n/a/8000-ffff-1"} 2
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="segment://t/n/a/0000-3fff-12"} 4
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="segment://t/n/a-partition-1/0000-ffff-0"} 8
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="persistent://t/n/a/0000-7fff-0"} 16
    expect: |
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="topic://t/n/a"} 7
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="topic://t/n/a-partition-1"} 8
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="persistent://t/n/a/0000-7fff-0"} 16
      global_pulsar_msg_backlog{cluster="c"} 31
    exactly: true

  - name: readers share one name, and the names that people chose stay
    input: |
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="reader-0a1b2c3d4e"} 1
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="multiTopicsReader-5f6a7b8c9d"} 2
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="Reader-0b5c1f0e6f0a4c559d572f3a4b5c6d7e"} 4
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="audit-reader-0a1b2c3d4e"} 8
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="audit-multiTopicsReader-1122334455"} 16
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="healthCheck-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e"} 32
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="reader"} 64
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="reader-audit"} 128
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="reader-0a1b2c3d4e-eu"} 256
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="proofreader-0a1b2c3d4e"} 512
    expect: |
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="__reader__"} 7
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="audit-__reader__"} 24
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="healthCheck-__reader__"} 32
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="reader"} 64
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="reader-audit"} 128
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="reader-0a1b2c3d4e-eu"} 256
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="proofreader-0a1b2c3d4e"} 512
    exactly: true

  - name: a namespace keeps its storage and its bytes, and no name counts twice
    input: |
      pulsar_rate_in{cluster="c",namespace="t/n",topic="a"} 1
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a"} 100
      pulsar_storage_size{cluster="c",namespace="t/n",topic="b-partition-0"} 200
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a",subscription="s"} 5
      pulsar_in_bytes_total{cluster="c",namespace="t/n",topic="a"} 30
      pulsar_out_bytes_total{cluster="c",namespace="t/n",topic="a",subscription="s"} 20
      pulsar_out_bytes_total{cluster="c",namespace="t/n",topic="a",subscription="s",consumer_name="x",consumer_id="0"} 20
    expect: |
      pulsar_rate_in{cluster="c",namespace="t/n",topic="a"} 1
      pulsar_storage_size{cluster="c",namespace="t/n"} 300
      pulsar_in_bytes_total{cluster="c",namespace="t/n",topic="a",rollup="true"} 30
      pulsar_out_bytes_total{cluster="c",namespace="t/n",topic="a",rollup="true"} 20
      namespace_pulsar_in_bytes_total{cluster="c",namespace="t/n"} 30
      namespace_pulsar_out_bytes_total{cluster="c",namespace="t/n"} 20
      global_pulsar_rate_in{cluster="c"} 1
      global_pulsar_storage_size{cluster="c"} 300
      global_pulsar_in_bytes_total{cluster="c"} 30
      global_pulsar_out_bytes_total{cluster="c"} 20
    exactly: true

  - name: on the OpenTelemetry endpoint, a topic's partitions merge across brokers
    targets:
      broker-0: |
        pulsar_broker_topic_storage_backlog_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_domain="persistent",pulsar_tenant="t",pulsar_topic="persistent://t/n/a",pulsar_partition_index="0",process_pid="40",k8s_pod_name="broker-0"} 100
        pulsar_broker_topic_storage_backlog_age_seconds{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_domain="persistent",pulsar_tenant="t",pulsar_topic="persistent://t/n/a",pulsar_partition_index="0",process_pid="40",k8s_pod_name="broker-0"} 30
        pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_domain="persistent",pulsar_tenant="t",pulsar_topic="persistent://t/n/a",pulsar_partition_index="0",process_pid="40",k8s_pod_name="broker-0"} 1000
        pulsar_broker_topic_storage_backlog_quota_limit_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_domain="persistent",pulsar_tenant="t",pulsar_topic="persistent://t/n/a",pulsar_partition_index="0",process_pid="40",k8s_pod_name="broker-0"} -1
        pulsar_broker_managed_ledger_backlog_count{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_managed_ledger_name="t/n/persistent/a-partition-0",process_pid="40"} 1
      broker-1: |
        pulsar_broker_topic_storage_backlog_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_domain="persistent",pulsar_tenant="t",pulsar_topic="persistent://t/n/a",pulsar_partition_index="1",process_pid="41",k8s_pod_name="broker-1"} 200
        pulsar_broker_topic_storage_backlog_age_seconds{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_domain="persistent",pulsar_tenant="t",pulsar_topic="persistent://t/n/a",pulsar_partition_index="1",process_pid="41",k8s_pod_name="broker-1"} 50
        pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_domain="persistent",pulsar_tenant="t",pulsar_topic="persistent://t/n/a",pulsar_partition_index="1",process_pid="41",k8s_pod_name="broker-1"} 2000
        pulsar_broker_topic_storage_backlog_quota_limit_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_domain="persistent",pulsar_tenant="t",pulsar_topic="persistent://t/n/a",pulsar_partition_index="1",process_pid="41",k8s_pod_name="broker-1"} -1
        pulsar_broker_managed_ledger_backlog_count{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_managed_ledger_name="t/n/persistent/a-partition-1",process_pid="41"} 2
    expect: |
      pulsar_broker_topic_storage_backlog_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_domain="persistent",pulsar_tenant="t",pulsar_topic="persistent://t/n/a"} 300
      pulsar_broker_topic_storage_backlog_age_seconds{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_domain="persistent",pulsar_tenant="t",pulsar_topic="persistent://t/n/a"} 50
      pulsar_broker_managed_ledger_backlog_count{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_domain="persistent",pulsar_tenant="t",pulsar_topic="persistent://t/n/a"} 3
      global_pulsar_broker_topic_storage_backlog_size_bytes{pulsar_cluster="c"} 300
      global_pulsar_broker_topic_storage_backlog_age_seconds{pulsar_cluster="c"} 50
      global_pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c"} 3000
      global_pulsar_broker_managed_ledger_backlog_count{pulsar_cluster="c"} 3
      pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_tenant="t"} 3000
    exactly: true

  - name: a replicator's running count is a counter, though OpenTelemetry calls it a gauge
    scrapes:
      - input: |
          # TYPE pulsar_broker_replication_message_outgoing_count gauge
          pulsar_broker_replication_message_outgoing_count{pulsar_topic="a",pulsar_partition_index="0"} 900
          pulsar_broker_replication_message_outgoing_count{pulsar_topic="a",pulsar_partition_index="1"} 700
      - input: |
          # TYPE pulsar_broker_replication_message_outgoing_count gauge
          pulsar_broker_replication_message_outgoing_count{pulsar_topic="a",pulsar_partition_index="0"} 910
          pulsar_broker_replication_message_outgoing_count{pulsar_topic="a",pulsar_partition_index="1"} 3
        expect: |
          pulsar_broker_replication_message_outgoing_count{pulsar_topic="a",rollup="true"} 13

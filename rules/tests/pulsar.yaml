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

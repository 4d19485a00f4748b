rule_files: [pulsar]
tests:
  - name: partitions merge into their topic, however they are spelled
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

# More topics than `top` names need a simulated cluster: see tests/suite/packs/top.rs.
rule_files: [pulsar-top]
tests:
  - name: with few topics, each topic has its name
    input: |
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a-partition-0"} 1
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a-partition-1"} 2
      pulsar_rate_in{cluster="c",namespace="t/n",topic="b"} 5
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a-partition-1",subscription="s"} 2
    expect: |
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a"} 3
      pulsar_rate_in{cluster="c",namespace="t/n",topic="b"} 5
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="s"} 2
      global_pulsar_msg_backlog{cluster="c"} 3
      global_pulsar_rate_in{cluster="c"} 5
    exactly: true

  - name: topics with no rank are folded with their subscriptions, and trouble still shows
    input: |
      pulsar_subscription_blocked_on_unacked_messages{cluster="c",namespace="t/n",topic="a",subscription="s"} 1
      pulsar_replication_backlog{cluster="c",namespace="t/n",topic="a",remote_cluster="east"} 1
      pulsar_replication_backlog{cluster="c",namespace="t/n",topic="b",remote_cluster="east"} 2
    expect: |
      pulsar_subscription_blocked_on_unacked_messages{cluster="c",namespace="t/n",topic="__other__",subscription="__other__"} 1
      pulsar_replication_backlog{cluster="c",namespace="t/n",topic="__other__",remote_cluster="east"} 3

  - name: a custom label survives, and an unknown family of a topic is dropped
    input: |
      pulsar_rate_in{cluster="c",namespace="t/n",topic="a-partition-0",tier="gold"} 5
      pulsar_novelty{cluster="c",namespace="t/n",topic="a-partition-0"} 1
    expect: |
      pulsar_rate_in{cluster="c",namespace="t/n",topic="a",tier="gold"} 5
      global_pulsar_rate_in{cluster="c"} 5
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

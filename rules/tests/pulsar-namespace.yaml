rule_files: [pulsar-namespace]
tests:
  - name: topics and subscriptions merge into their namespace
    input: |
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a"} 100
      pulsar_storage_size{cluster="c",namespace="t/n",topic="b"} 200
      pulsar_storage_size{cluster="c",namespace="t/m",topic="c"} 400
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="a"} 30
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="b"} 50
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="s"} 1
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="b",subscription="u"} 2
    expect: |
      pulsar_storage_size{cluster="c",namespace="t/n"} 300
      pulsar_storage_size{cluster="c",namespace="t/m"} 400
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n"} 50
      pulsar_subscription_back_log{cluster="c",namespace="t/n"} 3
      global_pulsar_storage_size{cluster="c"} 700
      global_pulsar_storage_backlog_age_seconds{cluster="c"} 50
    exactly: true

  - name: the counter does not fall when a topic is unloaded
    scrapes:
      - input: |
          pulsar_in_bytes_total{cluster="c",namespace="t/n",topic="a"} 1000
          pulsar_in_bytes_total{cluster="c",namespace="t/n",topic="b"} 5000
      - input: |
          pulsar_in_bytes_total{cluster="c",namespace="t/n",topic="a"} 1010
          pulsar_in_bytes_total{cluster="c",namespace="t/n",topic="b"} 5020
      - input: |
          pulsar_in_bytes_total{cluster="c",namespace="t/n",topic="a"} 1015
        expect: |
          pulsar_in_bytes_total{cluster="c",namespace="t/n",rollup="true"} 35

  - name: ages merge by the oldest, a custom label survives, and an unknown family of a topic goes
    input: |
      pulsar_subscription_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="a",subscription="s",tier="gold"} 600
      pulsar_subscription_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="b",subscription="u",tier="gold"} 500
      pulsar_novelty{cluster="c",namespace="t/n",topic="a"} 1
      pulsar_broker_novelty{cluster="c"} 2
    expect: |
      pulsar_subscription_storage_backlog_age_seconds{cluster="c",namespace="t/n",tier="gold"} 600
      pulsar_broker_novelty{cluster="c"} 2
    exactly: true

  - name: the OpenTelemetry endpoint is merged by namespace too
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
      pulsar_broker_topic_storage_backlog_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_tenant="t"} 300
      pulsar_broker_topic_storage_backlog_age_seconds{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_tenant="t"} 50
      pulsar_broker_managed_ledger_backlog_count{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_tenant="t"} 3
      global_pulsar_broker_topic_storage_backlog_size_bytes{pulsar_cluster="c"} 300
      global_pulsar_broker_topic_storage_backlog_age_seconds{pulsar_cluster="c"} 50
      global_pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c"} 3000
      global_pulsar_broker_managed_ledger_backlog_count{pulsar_cluster="c"} 3
      pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_tenant="t"} 3000
    exactly: true

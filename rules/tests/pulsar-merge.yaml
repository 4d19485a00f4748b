rule_files: [pulsar-merge]
tests:
  - name: topics merge with topics and totals with totals
    targets:
      sidecar-0: |
        pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a"} 1
        global_pulsar_msg_backlog{cluster="c"} 1
        global_pulsar_storage_backlog_age_seconds{cluster="c"} 30
        pulsar_ml_count{cluster="c"} 1
      sidecar-1: |
        pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a"} 2
        global_pulsar_msg_backlog{cluster="c"} 2
        global_pulsar_storage_backlog_age_seconds{cluster="c"} 50
    expect: |
      pulsar_msg_backlog{cluster="c",namespace="t/n",topic="a"} 3
      global_pulsar_msg_backlog{cluster="c"} 3
      global_pulsar_storage_backlog_age_seconds{cluster="c"} 50
      pulsar_ml_count{cluster="c",instance="sidecar-0"} 1
    exactly: true

  - name: a sidecar that restarts causes no spike
    scrapes:
      - targets:
          sidecar-0: pulsar_in_bytes_total{cluster="c",namespace="t/n",topic="a",rollup="true"} 9000
          sidecar-1: pulsar_in_bytes_total{cluster="c",namespace="t/n",topic="a",rollup="true"} 7000
      - targets:
          sidecar-0: pulsar_in_bytes_total{cluster="c",namespace="t/n",topic="a",rollup="true"} 9010
          sidecar-1: pulsar_in_bytes_total{cluster="c",namespace="t/n",topic="a",rollup="true"} 0
        expect: |
          pulsar_in_bytes_total{cluster="c",namespace="t/n",topic="a",rollup="true"} 10

  - name: a custom label and the reason for throttling survive
    targets:
      sidecar-0: &part |
        pulsar_storage_backlog_size{cluster="c",namespace="t/n",topic="a",tier="gold"} 1
        global_pulsar_subscription_dispatch_throttled_msg_events{cluster="c",reason="topic"} 7
      sidecar-1: *part
    expect: |
      pulsar_storage_backlog_size{cluster="c",namespace="t/n",topic="a",tier="gold"} 2
      global_pulsar_subscription_dispatch_throttled_msg_events{cluster="c",reason="topic",rollup="true"} 14

  - name: namespaces merge too, and so does the OpenTelemetry endpoint
    targets:
      sidecar-0: |
        pulsar_storage_size{cluster="c",namespace="t/n"} 100
        namespace_pulsar_in_bytes_total{cluster="c",namespace="t/n"} 7
        pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n"} 100
        pulsar_broker_topic_storage_backlog_age_seconds{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_topic="a"} 30
      sidecar-1: |
        pulsar_storage_size{cluster="c",namespace="t/n"} 100
        namespace_pulsar_in_bytes_total{cluster="c",namespace="t/n"} 7
        pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n"} 100
        pulsar_broker_topic_storage_backlog_age_seconds{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_topic="a"} 30
    expect: |
      pulsar_storage_size{cluster="c",namespace="t/n"} 200
      namespace_pulsar_in_bytes_total{cluster="c",namespace="t/n",rollup="true"} 14
      pulsar_broker_topic_storage_size_bytes{pulsar_cluster="c",pulsar_namespace="t/n"} 200
      pulsar_broker_topic_storage_backlog_age_seconds{pulsar_cluster="c",pulsar_namespace="t/n",pulsar_topic="a"} 30
    exactly: true

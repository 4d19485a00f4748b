rule_files: [pulsar-dashboards]
tests:
  - name: each family keeps its name at one level only, and still counts in the total
    input: |
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a-partition-0"} 100
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a-partition-1"} 200
      pulsar_entry_size_le_128{cluster="c",namespace="t/n",topic="a-partition-0"} 1
      pulsar_storage_write_latency_count{cluster="c",namespace="t/n",topic="a-partition-0"} 4
      pulsar_storage_write_latency_count{cluster="c",namespace="t/n",topic="b"} 8
      pulsar_storage_ledger_write_latency_le_1{cluster="c",namespace="t/n",topic="b"} 8
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="a-partition-0"} 3
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="a-partition-1"} 7
    expect: |
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a-partition-0"} 100
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a-partition-1"} 200
      pulsar_entry_size_le_128{cluster="c",namespace="t/n",topic="a-partition-0"} 1
      pulsar_storage_write_latency_count{cluster="c",namespace="t/n"} 12
      pulsar_storage_backlog_age_seconds{cluster="c",namespace="t/n",topic="a"} 7
      global_pulsar_storage_size{cluster="c"} 300
      global_pulsar_storage_write_latency_count{cluster="c"} 12
      global_pulsar_storage_backlog_age_seconds{cluster="c"} 7
    exactly: true

  - name: a transaction log reaches the panels as before, and stays out of the total
    input: |
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a"} 100
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a",subscription="s"} 5
    expect: |
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a"} 100
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a",subscription="s"} 5
      global_pulsar_storage_size{cluster="c"} 100
    exactly: true

  - name: readers share one name
    input: |
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="reader-0a1b2c3d4e"} 1
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="reader-5f6a7b8c9d"} 2
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="reader-audit"} 4
    expect: |
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="__reader__"} 3
      pulsar_subscription_back_log{cluster="c",namespace="t/n",topic="a",subscription="reader-audit"} 4
    exactly: true

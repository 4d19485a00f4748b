rule_files: [pulsar-dashboards]
tests:
  - name: each family keeps its name at one level only, and still feeds the total
    input: |
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a-partition-0"} 100
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a-partition-1"} 200
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a-partition-1",subscription="s"} 5
      pulsar_entry_size_le_128{cluster="c",namespace="t/n",topic="a-partition-0"} 1
      pulsar_entry_size_le_128{cluster="c",namespace="t/n",topic="a-partition-1"} 2
      pulsar_storage_write_latency_count{cluster="c",namespace="t/n",topic="a-partition-0"} 4
      pulsar_storage_write_latency_count{cluster="c",namespace="t/n",topic="b"} 8
      pulsar_storage_ledger_write_latency_le_1{cluster="c",namespace="t/n",topic="b"} 8
    expect: |
      pulsar_storage_size{cluster="c",namespace="t/n",topic="a"} 300
      pulsar_entry_size_le_128{cluster="c",namespace="t/n",topic="a"} 3
      pulsar_storage_write_latency_count{cluster="c",namespace="t/n"} 12
      global_pulsar_storage_size{cluster="c"} 300
      global_pulsar_storage_write_latency_count{cluster="c"} 12
    exactly: true

  - name: a quota is each partition's, so it is not added up
    input: |
      pulsar_storage_backlog_quota_limit{cluster="c",namespace="t/n",topic="a-partition-0"} 1000
      pulsar_storage_backlog_quota_limit{cluster="c",namespace="t/n",topic="a-partition-1"} 1000
    expect: |
      pulsar_storage_backlog_quota_limit{cluster="c",namespace="t/n",topic="a"} 1000

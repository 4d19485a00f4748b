# More topics than the budget need a simulated cluster: see tests/suite/packs/top.rs.
rule_files: [pulsar-top]
tests:
  - name: within the budget, each topic has its name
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

  - name: a custom label survives, and an unknown family of a topic does not break the budget
    input: |
      pulsar_rate_in{cluster="c",namespace="t/n",topic="a-partition-0",tier="gold"} 5
      pulsar_novelty{cluster="c",namespace="t/n",topic="a-partition-0"} 1
    expect: |
      pulsar_rate_in{cluster="c",namespace="t/n",topic="a",tier="gold"} 5
      global_pulsar_rate_in{cluster="c"} 5
    exactly: true

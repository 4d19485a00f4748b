rule_files: [kafka-exporter]
tests:
  - name: lag is a sum and a worst partition, and negative lags lower neither
    input: |
      kafka_consumergroup_lag{consumergroup="g",topic="a",partition="0"} 1200
      kafka_consumergroup_lag{consumergroup="g",topic="a",partition="1"} 30
      kafka_consumergroup_lag{consumergroup="g",topic="a",partition="2"} -1
      kafka_consumergroup_lag{consumergroup="g",topic="a",partition="3"} -17
      kafka_consumergroup_lag_sum{consumergroup="g",topic="a"} 1213
    expect: |
      kafka_consumergroup_lag{consumergroup="g",topic="a"} 1230
      kafka_consumergroup_lag_max{consumergroup="g",topic="a"} 1200
      kafka_consumergroup_uncommitted_partitions{consumergroup="g",topic="a"} 1
      kafka_consumergroup_lag_sum{consumergroup="g",topic="a"} 1213
    exactly: true

  - name: one bad partition among good ones still shows
    input: |
      kafka_topic_partition_in_sync_replica{topic="a",partition="0"} 3
      kafka_topic_partition_in_sync_replica{topic="a",partition="1"} 2
      kafka_topic_partition_replicas{topic="a",partition="0"} 3
      kafka_topic_partition_replicas{topic="a",partition="1"} 3
      kafka_topic_partition_under_replicated_partition{topic="a",partition="0"} 0
      kafka_topic_partition_under_replicated_partition{topic="a",partition="1"} 1
      kafka_topic_partition_leader_is_preferred{topic="a",partition="0"} 1
      kafka_topic_partition_leader_is_preferred{topic="a",partition="1"} 0
      kafka_topic_partition_leader_is_preferred{topic="a",partition="2"} 1
      kafka_topic_partition_leader{topic="a",partition="0"} 4
    expect: |
      kafka_topic_partition_in_sync_replica{topic="a"} 2
      kafka_topic_in_sync_replicas{topic="a"} 5
      kafka_topic_partition_replicas{topic="a"} 3
      kafka_topic_replicas{topic="a"} 6
      kafka_topic_partition_under_replicated_partition{topic="a"} 0
      kafka_topic_partition_under_replicated_partition{topic="a",partition="1"} 1
      kafka_topic_partition_leader_is_preferred{topic="a"} 1
      kafka_topic_partition_leader_is_preferred{topic="a",partition="1"} 0
    exactly: true

  - name: a partition that one scrape leaves out causes no spike
    scrapes:
      - input: |
          kafka_topic_partition_current_offset{topic="a",partition="0"} 1000
          kafka_topic_partition_current_offset{topic="a",partition="1"} 5000
      - input: |
          kafka_topic_partition_current_offset{topic="a",partition="0"} 1010
      - input: |
          kafka_topic_partition_current_offset{topic="a",partition="0"} 1020
          kafka_topic_partition_current_offset{topic="a",partition="1"} 5005
          kafka_topic_partition_oldest_offset{topic="a",partition="0"} 20
          kafka_topic_partition_oldest_offset{topic="a",partition="1"} 5
        # Of the 5 that were missed, only a tenth of this scrape's increase is added now.
        expect: |
          kafka_topic_partition_current_offset{topic="a",rollup="true"} 21
          kafka_topic_current_offset{topic="a"} 6025
          kafka_topic_oldest_offset{topic="a"} 25
        exactly: true

  - name: two exporters of one cluster are not added
    targets:
      one: &lag |
        kafka_consumergroup_lag{consumergroup="g",topic="a",partition="0"} 5
      two: *lag
    expect: |
      kafka_consumergroup_lag{instance="one",consumergroup="g",topic="a"} 5
      kafka_consumergroup_lag{instance="two",consumergroup="g",topic="a"} 5

  - name: a group's offset never falls, and a partition's first commit is no increase
    scrapes:
      - input: |
          kafka_consumergroup_current_offset{consumergroup="g",topic="a",partition="0"} 7000
          kafka_consumergroup_current_offset{consumergroup="g",topic="a",partition="1"} 9000
          kafka_consumergroup_current_offset{consumergroup="g",topic="a",partition="2"} -1
      - input: |
          kafka_consumergroup_current_offset{consumergroup="g",topic="a",partition="0"} 7010
      - input: |
          kafka_consumergroup_current_offset{consumergroup="g",topic="a",partition="0"} 7020
          kafka_consumergroup_current_offset{consumergroup="g",topic="a",partition="1"} 9005
          kafka_consumergroup_current_offset{consumergroup="g",topic="a",partition="2"} 4000
        expect: |
          kafka_consumergroup_current_offset{consumergroup="g",topic="a",rollup="true"} 21
          kafka_consumergroup_topic_offset{consumergroup="g",topic="a"} 20025
        exactly: true

  - name: groups that a tool has made up share one name, and have no position
    input: |
      kafka_consumergroup_lag{consumergroup="console-consumer-4711",topic="a",partition="0"} 1
      kafka_consumergroup_lag{consumergroup="console-consumer-815",topic="a",partition="0"} 2
      kafka_consumergroup_lag{consumergroup="anonymous.0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e",topic="a",partition="0"} 4
      kafka_consumergroup_lag{consumergroup="spark-kafka-source-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e-77-driver-0",topic="a",partition="0"} 8
      kafka_consumergroup_lag{consumergroup="billing-4711",topic="a",partition="0"} 16
      kafka_consumergroup_current_offset{consumergroup="console-consumer-815",topic="a",partition="0"} 900
      kafka_consumergroup_current_offset_sum{consumergroup="console-consumer-815",topic="a"} 900
    expect: |
      kafka_consumergroup_lag{consumergroup="console-consumer-__any__",topic="a"} 3
      kafka_consumergroup_lag_max{consumergroup="console-consumer-__any__",topic="a"} 2
      kafka_consumergroup_lag{consumergroup="anonymous.__any__",topic="a"} 4
      kafka_consumergroup_lag_max{consumergroup="anonymous.__any__",topic="a"} 4
      kafka_consumergroup_lag{consumergroup="spark-kafka-source-__any__-77-driver-0",topic="a"} 8
      kafka_consumergroup_lag_max{consumergroup="spark-kafka-source-__any__-77-driver-0",topic="a"} 8
      kafka_consumergroup_lag{consumergroup="billing-4711",topic="a"} 16
      kafka_consumergroup_lag_max{consumergroup="billing-4711",topic="a"} 16
      kafka_consumergroup_current_offset{consumergroup="console-consumer-__any__",topic="a",rollup="true"} 900
    exactly: true

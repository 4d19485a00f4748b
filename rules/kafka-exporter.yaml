# kafka_exporter: lag by group and topic, as a sum and as the worst partition.
#
# Each exporter reports the whole cluster, so `instance` stays and two exporters are never added.
rules:
  # Kafka's console tools, Spring Cloud Stream and Spark make up a group each time that they start.
  - name: kafka-exporter-made-up-groups
    relabel: 'kafka_consumergroup_*{consumergroup=~"(console-consumer-|perf-consumer-|anonymous[.]|spark-kafka-).+"}'
    relabel_configs:
      - source_labels: [consumergroup]
        regex: '((?:console|perf)-consumer-)\d{1,5}|(anonymous\.|spark-kafka-(?:source|relation)-)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(.*)'
        target_label: consumergroup
        replacement: '${1}${2}__any__${3}'

  # The positions of several groups add up to no position.
  - name: kafka-exporter-made-up-positions
    drop: 'kafka_consumergroup_current_offset_sum{consumergroup=~".+__any__.*"}'

  # One stuck partition hardly shows in the sum of a hundred.
  - name: kafka-exporter-worst-lag
    aggregate: kafka_consumergroup_lag
    without: [partition]
    as: kafka_consumergroup_lag_max
    merge: max
    continue: true

  # A partition with no committed offset has lag -1. The sum leaves it out, so it is counted here.
  - name: kafka-exporter-uncommitted
    aggregate: kafka_consumergroup_lag
    where: '== -1'
    without: [partition]
    as: kafka_consumergroup_uncommitted_partitions
    merge: count
    continue: true

  # A partition in trouble keeps its own series; the healthy ones make one for their topic.
  - name: kafka-exporter-under-replicated
    keep: kafka_topic_partition_under_replicated_partition
    where: '> 0'

  # The same for a partition that its preferred broker does not lead.
  - name: kafka-exporter-not-preferred
    keep: kafka_topic_partition_leader_is_preferred
    where: '== 0'

  # Under its own name this figure becomes the fewest, which is what alerts need. This is the sum.
  - name: kafka-exporter-in-sync-total
    aggregate: kafka_topic_partition_in_sync_replica
    without: [partition]
    as: kafka_topic_in_sync_replicas
    merge: sum
    continue: true

  # Replicas are compared with those in sync, so they too become the fewest. This is the sum.
  - name: kafka-exporter-replicas-total
    aggregate: kafka_topic_partition_replicas
    without: [partition]
    as: kafka_topic_replicas
    merge: sum
    continue: true

  # Under its own name a group's offset becomes a counter, for rate(). This is the position.
  - name: kafka-exporter-group-offset
    aggregate: 'kafka_consumergroup_current_offset{consumergroup!~".+__any__.*"}'
    without: [partition]
    as: kafka_consumergroup_topic_offset
    merge: sum
    continue: true

  # Under its own name the newest offset becomes a counter, for rate(). This is the position.
  - name: kafka-exporter-newest-offset
    aggregate: kafka_topic_partition_current_offset
    without: [partition]
    as: kafka_topic_current_offset
    merge: sum
    continue: true

  # Renamed to match, so that nothing subtracts it from that counter.
  - name: kafka-exporter-oldest-offset
    aggregate: kafka_topic_partition_oldest_offset
    without: [partition]
    as: kafka_topic_oldest_offset
    merge: sum

  # Partitions to their topic.
  - name: kafka-exporter-topics
    aggregate:
      - kafka_consumergroup_lag
      - kafka_consumergroup_current_offset
      - kafka_topic_partition_current_offset
      - kafka_topic_partition_replicas
      - kafka_topic_partition_in_sync_replica
      - kafka_topic_partition_under_replicated_partition
      - kafka_topic_partition_leader_is_preferred
    without: [partition]

  # The value is a broker's id, which no merge can keep.
  - name: kafka-exporter-leader-ids
    drop: kafka_topic_partition_leader

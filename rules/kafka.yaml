# Kafka brokers: partitions merged to topics, idle request types dropped, unhealthy partitions still named.
#
# It reads the names of the JMX exporter's examples, Strimzi, Confluent and Amazon MSK. MSK's are
# the ones in mixed case, with the metric in the label `name`.
rules:
  # A partition in trouble keeps its own series. The healthy ones add up to a 0 for their topic
  # below, so sum() and `> 0` both give what they gave before.
  - name: kafka-unhealthy-partitions
    keep:
      - kafka_cluster_partition_underreplicated
      - kafka_cluster_partition_underminisr
      - 'kafka_cluster_Partition_Value{name=~"UnderReplicated|UnderMinIsr"}'
    where: '> 0'

  # A sum would hide the one partition that has lost its followers.
  - name: kafka-fewest-in-sync
    aggregate:
      - kafka_cluster_partition_insyncreplicascount
      - 'kafka_cluster_Partition_Value{name="InSyncReplicasCount"}'
    without: [partition, instance]
    as: '*_min'
    merge: min
    continue: true

  # Only a partition's leader reports its state, so the brokers' figures can be added.
  - name: kafka-partition-state-global
    aggregate: &state
      - '{__name__=~"kafka_cluster_partition_(underreplicated|underminisr|atminisr|(insync)?replicascount|laststableoffsetlag)"}'
      - 'kafka_cluster_Partition_Value{name=~"UnderReplicated|UnderMinIsr|AtMinIsr|(InSync)?ReplicasCount|LastStableOffsetLag"}'
    without: [topic, partition, instance]
    as: global_*
    continue: true

  # The same for each topic.
  - name: kafka-partition-state
    aggregate: *state
    without: [partition, instance]

  # What each broker holds on disk.
  - name: kafka-logs-global
    aggregate:
      - '{__name__=~"kafka_log_log_(size|tiersize|numlogsegments)"}'
      - 'kafka_log_Log_Value{name=~"Size|NumLogSegments"}'
    without: [topic, partition]
    as: global_*
    continue: true

  # Every replica reports its log, so `instance` stays: across brokers each record would count
  # once for each copy.
  - name: kafka-logs
    aggregate:
      - '{__name__=~"kafka_log_log_(size|tiersize|numlogsegments|log(start|end)offset|retentionsizeinpercent)"}'
      - 'kafka_log_Log_Value{name=~"Size|NumLogSegments|Log(Start|End)Offset|RetentionSizeInPercent"}'
    without: [partition]

  # How far this broker is behind the leaders, in the topic's worst partition.
  - name: kafka-follower-lag-worst
    aggregate: &follower-lag [kafka_server_fetcherlagmetrics_consumerlag, kafka_server_FetcherLagMetrics_Value]
    without: [partition, clientId, clientid]
    as: '*_max'
    merge: max
    continue: true

  # And in all of them. The client id is only the name of a fetcher thread.
  - name: kafka-follower-lag
    aggregate: *follower-lag
    without: [partition, clientId, clientid]

  # rate() over a meter's count gives its rate for any window. The one-minute rate stays.
  - name: kafka-restated-rates
    drop:
      - '{__name__=~"kafka_.+_(Mean|FiveMinute|FifteenMinute)Rate", name!~".*Percent"}'
      - '{__name__=~"kafka_.+persec_(mean|fiveminute|fifteenminute)rate"}'

  # The median and the 95th, 99th and 99.9th percentiles describe a latency well enough.
  - name: kafka-spare-percentiles
    drop:
      - '{__name__=~"kafka_(network|server|controller|log)_.+(ms|us|bytes|sizes)", quantile=~"0\\.(75|98)"}'
      - '{__name__=~"kafka_.+_(75thPercentile|98thPercentile|StdDev|Min)"}'

  # Traffic of the whole cluster, from each broker's own total, which outlives a topic's move.
  - name: kafka-traffic-global
    aggregate:
      - '{__name__=~"kafka_server_brokertopicmetrics_(bytesin|bytesout|messagesin)(persec|_total|persec_total)", topic=""}'
      - 'kafka_server_BrokerTopicMetrics_Count{name=~"(BytesIn|BytesOut|MessagesIn)PerSec", topic=""}'
    without: [instance]
    as: global_*
    continue: true

  # Traffic of each topic, whichever brokers lead it. A broker's total has no topic and passes through.
  - name: kafka-traffic
    aggregate: ['kafka_server_brokertopicmetrics_*{topic!=""}', 'kafka_server_BrokerTopicMetrics_*{topic!=""}']
    without: [instance]

  # An error is kept whatever the request, even while its count is 0.
  - name: kafka-request-errors
    keep: ['kafka_network_requestmetrics_*{error!=""}', 'kafka_network_RequestMetrics_*{error!=""}']

  # Protocol versions multiply the request counts. This comes before any test of the value, so
  # that a counter never comes and goes.
  - name: kafka-request-versions
    aggregate: ['kafka_network_requestmetrics_*{version!=""}', 'kafka_network_RequestMetrics_*{version!=""}']
    without: [version]

  # Every stage of a request is timed as often as the whole, whose count stays.
  - name: kafka-restated-counts
    drop:
      - '{__name__=~"kafka_network_requestmetrics_((requestqueue|local|remote|throttle|responsequeue|responsesend)timems|requestbytes)_count_total"}'
      - 'kafka_network_RequestMetrics_Count{name=~"(RequestQueue|Local|Remote|Throttle|ResponseQueue|ResponseSend)TimeMs|RequestBytes"}'

  # The requests that clients wait for keep every stage of their latency.
  - name: kafka-main-requests
    keep:
      - 'kafka_network_requestmetrics_*{request=~"Produce|Fetch(Consumer|Follower)?|Metadata|OffsetCommit"}'
      - 'kafka_network_RequestMetrics_*{request=~"Produce|Fetch(Consumer|Follower)?|Metadata|OffsetCommit"}'

  # Any other type shows its count and its 99th percentile once it has been used.
  - name: kafka-used-requests
    keep:
      - '{__name__=~"kafka_network_requestmetrics_(requests|totaltimems).*", quantile=~"|0\\.99"}'
      - '{__name__=~"kafka_network_RequestMetrics_(Count|99thPercentile)", name=~"RequestsPerSec|TotalTimeMs"}'
    where: '> 0'

  # A broker lists every request type of the protocol, and most are never sent.
  - name: kafka-idle-requests
    drop: [kafka_network_requestmetrics_*, kafka_network_RequestMetrics_*]

  # One of the JMX exporter's examples writes the listener and the thread into the name.
  - name: kafka-thread-in-name
    relabel: kafka_server_socket_server_metrics_listener_*_networkprocessor_*
    relabel_configs:
      - {source_labels: [__name__], regex: &in-name '(.+)_listener_(.+)_networkprocessor_(\d+)_(.+)', target_label: listener, replacement: $2}
      - {source_labels: [__name__], regex: *in-name, target_label: networkProcessor, replacement: $3}
      - {source_labels: [__name__], regex: *in-name, target_label: __name__, replacement: '${1}_${4}'}

  # These divide one total by another, and the totals stay.
  - name: kafka-thread-averages
    drop: '{__name__=~"kafka_server_socket_?server_?metrics_(io_(wait_)?time_ns|request_size)_avg"}'

  # Network threads to their listener. The idle share is that of the busiest thread.
  - name: kafka-network-threads
    aggregate:
      - 'kafka_server_socket*metrics_*{networkProcessor!=""}'
      - 'kafka_server_socket*metrics_*{network_processor!=""}'
      - kafka_network_processor_idle*percent
      - kafka_network_Processor_Value
    without: [networkProcessor, networkprocessor, network_processor]

  # The broker also reports the total of these queues.
  - name: kafka-thread-queues
    drop:
      - 'kafka_network_requestchannel_responsequeuesize{processor!=""}'
      - 'kafka_network_RequestChannel_Value{processor!=""}'

  # Socket statistics of the broker's own outgoing connections, three dozen for each. The broker
  # at the other end counts the same connections and failed logins.
  - name: kafka-outgoing-sockets
    drop: >-
      {__name__=~"kafka_server_(replica_fetcher|alter_partition|directory_assignments|forwarding|heartbeat|(raft|txn_marker|(?i:AddPartitionsManager|Persister|ShareGroupDLQManager))_channel)_metrics_.+"}

  # A client that a quota holds back keeps its name.
  - name: kafka-throttled-clients
    keep: &throttle '{__name__=~"kafka_server_(?i:quota|produce|fetch|request)_throttle_time"}'
    where: '> 0'

  # Client ids have no bound, so the rest is merged for each user.
  - name: kafka-quotas
    aggregate:
      - *throttle
      - '{__name__=~"kafka_server_(?i:quota|produce|fetch|request)_(byte_rate|request_time)"}'
    without: [clientId, client_id]

# Kafka brokers: partitions merged to topics, idle request types dropped, unhealthy partitions still named.
#
# It reads the names that the JMX exporter gives with its example rules, with those of Strimzi,
# Confluent and Bitnami, and with no rules, as on Amazon MSK. With no rules, a name ends in the
# MBean's attribute and the metric is in the label `name`. `(?i)` matches a name in any letter case.
rules:
  # A partition in trouble keeps its own series. The healthy ones add up to a 0 for their topic
  # below, so sum() and `> 0` both give what they gave before.
  - name: kafka-unhealthy-partitions
    keep:
      - '{__name__=~"(?i)kafka_cluster_partition_(underreplicated|underminisr)(_value)?"}'
      - '{__name__=~"(?i)kafka_cluster_partition_value", name=~"UnderReplicated|UnderMinIsr"}'
    where: '> 0'

  # A sum would hide the one partition that has lost its followers.
  - name: kafka-fewest-in-sync
    aggregate:
      - '{__name__=~"(?i)kafka_cluster_partition_insyncreplicascount(_value)?"}'
      - '{__name__=~"(?i)kafka_cluster_partition_value", name="InSyncReplicasCount"}'
    without: [partition, instance, __target_labels__]
    as: '*_min'
    merge: min
    continue: true

  # Only a partition's leader reports its state, so the brokers' figures can be added.
  - name: kafka-partition-state-global
    aggregate: &state
      - '{__name__=~"(?i)kafka_cluster_partition_(underreplicated|underminisr|atminisr|(insync)?replicascount|laststableoffsetlag)(_value)?"}'
      - '{__name__=~"(?i)kafka_cluster_partition_value", name=~"UnderReplicated|UnderMinIsr|AtMinIsr|(InSync)?ReplicasCount|LastStableOffsetLag"}'
    without: [topic, partition, instance, __target_labels__]
    as: global_*
    continue: true

  # The same for each topic.
  - name: kafka-partition-state
    aggregate: *state
    without: [partition, instance, __target_labels__]

  # What each broker holds on disk.
  - name: kafka-logs-global
    aggregate:
      - '{__name__=~"(?i)kafka_log_log_(size|tiersize|numlogsegments)(_value)?"}'
      - '{__name__=~"(?i)kafka_log_log_value", name=~"Size|NumLogSegments"}'
    without: [topic, partition]
    as: global_*
    continue: true

  # A sum of offsets jumps when a replica moves, which rate() must never see. So the sums get
  # names of their own, and the end offset becomes a counter under its old name below.
  - name: kafka-log-end-positions
    aggregate:
      - '{__name__=~"(?i)kafka_log_log_logendoffset(_value)?"}'
      - '{__name__=~"(?i)kafka_log_log_value", name="LogEndOffset"}'
    without: [partition]
    as: '*_position'
    merge: sum
    continue: true

  # The start offset does not keep its old name, so that nothing subtracts it from that counter.
  - name: kafka-log-start-positions
    aggregate:
      - '{__name__=~"(?i)kafka_log_log_logstartoffset(_value)?"}'
      - '{__name__=~"(?i)kafka_log_log_value", name="LogStartOffset"}'
    without: [partition]
    as: '*_position'
    merge: sum

  # Every replica reports its log, so the broker's labels stay: across brokers each record would
  # count once for each copy.
  - name: kafka-logs
    aggregate:
      - '{__name__=~"(?i)kafka_log_log_(size|tiersize|numlogsegments|logendoffset|retentionsizeinpercent)(_value)?"}'
      - '{__name__=~"(?i)kafka_log_log_value", name=~"Size|NumLogSegments|LogEndOffset|RetentionSizeInPercent"}'
    without: [partition]

  # How far this broker is behind the leaders, in the topic's worst partition.
  - name: kafka-follower-lag-worst
    aggregate: &follower-lag '{__name__=~"(?i)kafka_server_fetcherlagmetrics_(consumerlag(_value)?|value)"}'
    without: &fetcher [partition, clientId, clientid, client_id]
    as: '*_max'
    merge: max
    continue: true

  # And in all of them. The client id is only the name of a fetcher thread.
  - name: kafka-follower-lag
    aggregate: *follower-lag
    without: *fetcher

  # rate() over a meter's count gives its rate for any window. The one-minute rate stays.
  - name: kafka-restated-rates
    drop:
      - '{__name__=~"(?i)kafka_.+persec_(mean|fiveminute|fifteenminute)rate"}'
      - '{__name__=~"(?i)kafka_.+_(mean|fiveminute|fifteenminute)rate", name!~"|.*Percent"}'

  # The median and the 95th, 99th and 99.9th percentiles describe a latency well enough.
  - name: kafka-spare-percentiles
    drop:
      - '{__name__=~"(?i)kafka_(network|server|controller|log)_.+(ms|us|bytes|sizes)", quantile=~"0\\.(75|98)"}'
      - '{__name__=~"(?i)kafka_(network|server|controller|log)_.+_(75thpercentile|98thpercentile|stddev|min)", name=~".+(Ms|Us|Bytes|Sizes)"}'

  # Traffic of the whole cluster, from each broker's own total, which outlives a topic's move.
  - name: kafka-traffic-global
    aggregate:
      - '{__name__=~"(?i)kafka_server_brokertopicmetrics_(total_)?(bytesin|bytesout|messagesin)(persec|_total|persec_total|persec_count)", topic=""}'
      - '{__name__=~"(?i)kafka_server_brokertopicmetrics_count", name=~"(BytesIn|BytesOut|MessagesIn)PerSec", topic=""}'
    without: [instance, __target_labels__]
    as: global_*
    continue: true

  # The meters of each topic, whichever brokers lead it. A broker's total has no topic and passes through.
  - name: kafka-traffic
    aggregate:
      - '{__name__=~"(?i)kafka_server_brokertopicmetrics_[a-z]+(_total|persec(_total|_count|_oneminuterate)?)", topic!=""}'
      - '{__name__=~"(?i)kafka_server_brokertopicmetrics_(count|oneminuterate)", name=~".+PerSec", topic!=""}'
    without: [instance, __target_labels__]

  # Protocol versions multiply the request counts. This comes before any test of the value, so
  # that a counter never comes and goes.
  - name: kafka-request-versions
    aggregate:
      - '{__name__=~"(?i)kafka_network_requestmetrics_requests(_total|persec(_total|_count|_oneminuterate)?)", version!=""}'
      - '{__name__=~"(?i)kafka_network_requestmetrics_(count|oneminuterate)", name="RequestsPerSec", version!=""}'
    without: [version]

  # Every stage of a request is timed as often as the whole, whose count stays.
  - name: kafka-restated-counts
    drop:
      - '{__name__=~"(?i)kafka_network_requestmetrics_((requestqueue|local|remote|throttle|responsequeue|responsesend)timems|requestbytes)_count_total"}'
      - '{__name__=~"(?i)kafka_network_requestmetrics_count", name=~"(RequestQueue|Local|Remote|Throttle|ResponseQueue|ResponseSend)TimeMs|RequestBytes"}'

  # The requests that clients wait for keep every stage of their latency. Bitnami's rules leave the
  # version in the label, as in "Fetch, version=17".
  - name: kafka-main-requests
    keep: '{__name__=~"(?i)kafka_network_requestmetrics_.+", request=~"(Produce|Fetch(Consumer|Follower)?|Metadata|OffsetCommit)(,.+)?"}'

  # Any other type shows its count and its 99th percentile once it has been used.
  - name: kafka-used-requests
    keep:
      - '{__name__=~"(?i)kafka_network_requestmetrics_(requests|totaltimems).*", quantile=~"|0\\.99"}'
      - '{__name__=~"(?i)kafka_network_requestmetrics_(count|99thpercentile)", name=~"RequestsPerSec|TotalTimeMs"}'
    where: '> 0'

  # A broker lists every request type of the protocol, and most are never sent. Errors are not
  # named here, so they pass through whatever the request.
  - name: kafka-idle-requests
    drop:
      - '{__name__=~"(?i)kafka_network_requestmetrics_requests(_total|persec(_total|_count|_oneminuterate)?)", request!=""}'
      - '{__name__=~"(?i)kafka_network_requestmetrics_((total|requestqueue|local|remote|throttle|responsequeue|responsesend|messageconversions)timems|(request|temporarymemory)bytes)(_count(_total)?|_sum|_mean|_max|_\\d+thpercentile)?", request!=""}'
      - '{__name__=~"(?i)kafka_network_requestmetrics_(count|oneminuterate|mean|max|\\d+thpercentile)", name=~"RequestsPerSec|(Total|RequestQueue|Local|Remote|Throttle|ResponseQueue|ResponseSend|MessageConversions)TimeMs|(Request|TemporaryMemory)Bytes", request!=""}'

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
      - 'kafka_server_socket*metrics_*{networkprocessor!=""}'
      - 'kafka_server_socket*metrics_*{network_processor!=""}'
      - '{__name__=~"(?i)kafka_network_processor_idle_?percent(_value)?"}'
      - '{__name__=~"(?i)kafka_network_processor_value", name="IdlePercent"}'
    without: [networkProcessor, networkprocessor, network_processor]

  # The broker also reports the total of these queues.
  - name: kafka-thread-queues
    drop:
      - '{__name__=~"(?i)kafka_network_requestchannel_responsequeuesize(_value)?", processor!=""}'
      - '{__name__=~"(?i)kafka_network_requestchannel_value", name="ResponseQueueSize", processor!=""}'

  # Socket statistics of the broker's own outgoing connections, three dozen for each. The broker at
  # the other end counts the same traffic. Failed logins stay.
  - name: kafka-outgoing-sockets
    drop: >-
      {__name__=~"(?i)kafka_server_(replica_fetcher|alter_partition|directory_assignments|forwarding|heartbeat|(raft|txn_marker|addpartitionsmanager|persister|sharegroupdlqmanager)_channel)_metrics_((broker|fetcher)_?id_\\d+_)*(connection_(close|creation|count)|(incoming|outgoing)_byte|io_?(wait_?)?(ratio|time(_ns)?)|network_io|request(_size)?|response|select|successful_(re)?authentication(_no_reauth)?|reauthentication_latency)(_total|_rate|_avg|_max)?"}

  # A Streams application puts a UUID of its process in each client id.
  - name: kafka-streams-clients
    relabel: &throttle '{__name__=~"(?i)kafka_server_(quota|produce|fetch|request)_throttle_time"}'
    relabel_configs:
      - {source_labels: [client_id], regex: &streams '(.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(-(?:(?:StreamThread|StateUpdater)-\d.*|global-consumer|admin))', target_label: client_id, replacement: $1$2}
      - {source_labels: [clientId], regex: *streams, target_label: clientId, replacement: $1$2}
      - {source_labels: [clientid], regex: *streams, target_label: clientid, replacement: $1$2}

  # A client that a quota holds back keeps its name.
  - name: kafka-throttled-clients
    keep: *throttle
    where: '> 0'

  # Client ids have no bound, so the rest is merged for each user.
  - name: kafka-quotas
    aggregate:
      - *throttle
      - '{__name__=~"(?i)kafka_server_(quota|produce|fetch|request)_(byte_rate|request_time)"}'
    without: [clientId, clientid, client_id]

# Kafka consumers and producers: the figures for tuning them, with client ids that churn folded.
#
# One figure has several names. The JMX exporter writes kafka_consumer_consumer_fetch_manager_metrics_records_lag,
# Micrometer and Strimzi kafka_consumer_fetch_manager_records_lag, and OpenTelemetry and Micronaut
# kafka_consumer_records_lag, at times with a unit at the end. What is not named here passes through.
rules:
  # Each broker that a client talks to repeats the client's own traffic.
  - name: kafka-clients-per-broker
    drop: '{__name__=~"kafka_(consumer|producer)_((consumer|producer)_)?node_(metrics_)?((incoming|outgoing)_byte|request(_size|_latency)?|response)(_total|_rate|_avg|_max)?"}'

  # Selector timings, logins that succeed, the stages of a rebalance, and time spent in calls.
  - name: kafka-clients-internals
    drop:
      - '{__name__=~"kafka_(consumer|producer)_((consumer|producer)_metrics_)?(io_?(wait_?)?(ratio|time(_ns)?)|network_io|select|incoming_byte|successful_(re)?authentication(_no_reauth)?|reauthentication_latency)(_total|_rate|_avg|_max)?"}'
      - '{__name__=~"kafka_consumer_((consumer_)?coordinator_(metrics_)?)?(heartbeat_response_time|(join|sync)_time|partition_(assigned|lost|revoked)_latency)_(avg|max)"}'
      - '{__name__=~"kafka_consumer_(consumer_)?coordinator_(metrics_)?((heartbeat|join|sync)(_total|_rate)?|rebalance_latency(_total)?|last_rebalance_seconds_ago)"}'
      - '{__name__=~"kafka_consumer_((consumer_)?fetch_manager_(metrics_)?)?(preferred_read_replica|records_lead_avg)"}'
      - '{__name__=~"kafka_(consumer|producer)_((consumer|producer)_metrics_)?(commit_sync|committed|flush|(bufferpool|metadata)_wait|txn_(abort|begin|commit|init|prepare|send_offsets))_time(_ns)?(_total)?"}'
      - '{__name__=~"kafka_consumer_consumer_metrics_(outgoing_byte|request|request_size|response)(_total|_rate|_avg|_max)?"}'
      - '{__name__=~"kafka_producer_producer_metrics_(response(_total|_rate)?|(batch|record|request)_size_max)"}'

  # The same, where the name is short enough to be the application's own. Kafka's have a client id.
  - name: kafka-clients-short-names
    drop:
      - '{__name__=~"kafka_consumer_(heartbeat|join|sync|outgoing_byte|request|request_size|response)_(total|rate|avg|max)", client_id!=""}'
      - '{__name__=~"kafka_consumer_(heartbeat|join|sync|outgoing_byte|request|request_size|response)_(total|rate|avg|max)", clientid!=""}'
      - '{__name__=~"kafka_producer_(response_(total|rate)|(batch|record|request)_size_max)", client_id!=""}'
      - '{__name__=~"kafka_producer_(response_(total|rate)|(batch|record|request)_size_max)", clientid!=""}'

  # A Streams application names its threads and clients after a UUID of the process. Without it they are
  # still apart within that process, so this suits the figures that the pack does not merge too.
  - name: kafka-clients-streams-threads
    relabel:
      - 'kafka_*{client_id=~".+-.{36}-(StreamThread|StateUpdater|GlobalStreamThread|global-consumer|admin).*"}'
      - 'kafka_*{clientId=~".+-.{36}-(StreamThread|StateUpdater|GlobalStreamThread|global-consumer|admin).*"}'
      - 'kafka_*{clientid=~".+-.{36}-(StreamThread|StateUpdater|GlobalStreamThread|global-consumer|admin).*"}'
      - 'kafka_*{thread_id=~".+-.{36}-(StreamThread|StateUpdater|GlobalStreamThread|global-consumer|admin).*"}'
      - 'kafka_*{threadId=~".+-.{36}-(StreamThread|StateUpdater|GlobalStreamThread|global-consumer|admin).*"}'
      - 'kafka_*{threadid=~".+-.{36}-(StreamThread|StateUpdater|GlobalStreamThread|global-consumer|admin).*"}'
    relabel_configs:
      - {source_labels: [client_id], regex: &thread '(.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(-(?:(?:StreamThread|StateUpdater)-\d.*|GlobalStreamThread.*|global-consumer|admin))', target_label: client_id, replacement: $1$2}
      - {source_labels: [clientId], regex: *thread, target_label: clientId, replacement: $1$2}
      - {source_labels: [clientid], regex: *thread, target_label: clientid, replacement: $1$2}
      - {source_labels: [thread_id], regex: *thread, target_label: thread_id, replacement: $1$2}
      - {source_labels: [threadId], regex: *thread, target_label: threadId, replacement: $1$2}
      - {source_labels: [threadid], regex: *thread, target_label: threadid, replacement: $1$2}

  # The application's own figures have that UUID at the end of their client id, and as a label.
  - name: kafka-clients-streams-process
    relabel: [kafka_stream_*, kafka_streams_*]
    relabel_configs:
      - {source_labels: [client_id], regex: &process '(.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}', target_label: client_id}
      - {source_labels: [clientId], regex: *process, target_label: clientId}
      - {source_labels: [clientid], regex: *process, target_label: clientid}
      - {regex: 'process_id|processId|processid', action: labeldrop}

  # Free buffer is added up below, like the whole buffer. This is the producer with the least.
  - name: kafka-clients-fullest-buffer
    aggregate: '{__name__=~"kafka_producer_(producer_metrics_)?buffer_available_bytes"}'
    without: &threads [partition, spring_id, kafka_version]
    as: '*_min'
    merge: min
    continue: true
    relabel_configs: &fold-client-ids
      # A UUID, as Kafka Streams and anonymous groups put in the id.
      - {source_labels: [client_id], regex: &uuid '(.+)[-.][0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(.*)', target_label: client_id, replacement: $1$2}
      - {source_labels: [clientId], regex: *uuid, target_label: clientId, replacement: $1$2}
      - {source_labels: [clientid], regex: *uuid, target_label: clientid, replacement: $1$2}
      # The number of a thread: consumer-orders-12, producer-3, app-StreamThread-2-consumer.
      - {source_labels: [client_id], regex: &number '(.+)-\d+((?:-restore)?-consumer|-producer)?', target_label: client_id, replacement: $1$2}
      - {source_labels: [clientId], regex: *number, target_label: clientId, replacement: $1$2}
      - {source_labels: [clientid], regex: *number, target_label: clientid, replacement: $1$2}
      # The agent's `_objectname` repeats the client id and the partition. Of a partition's lag it says nothing
      # else. Of any other figure the rest stays, since it may be all that keeps two figures apart.
      - {source_labels: [topic, _objectname], regex: '.+;.+<>records-(lag|lag-max|lead|lead-min)', target_label: _objectname, replacement: ''}
      - {source_labels: [_objectname], regex: '(.+), client-id=[^,>]*(.*?)(?:, partition=\d+)?(><>.+)', target_label: _objectname, replacement: $1$2$3}

  # Strimzi's rules give records-lag-max the name of records-lag, and only `_objectname` tells them apart.
  - name: kafka-clients-strimzi-lag-max
    aggregate: 'kafka_consumer_fetch_manager_records_lag{_objectname=~".+<>records-lag-max"}'
    without: *threads
    as: '*_max'
    merge: max
    relabel_configs: *fold-client-ids

  # The same for records-lead-min.
  - name: kafka-clients-strimzi-lead-min
    aggregate: 'kafka_consumer_fetch_manager_records_lead{_objectname=~".+<>records-lead-min"}'
    without: *threads
    as: '*_min'
    merge: min
    relabel_configs: *fold-client-ids

  # Partitions to topics, and the threads of one consumer group or producer to one client.
  # A client's total has no topic label, so it never merges with its topics.
  - name: kafka-clients-tuning
    aggregate:
      # Lag
      - '{__name__=~"kafka_consumer_((consumer_)?fetch_manager_(metrics_)?)?records_(lag(_max|_avg)?|lead(_min)?)(_records)?"}'
      # Fetching
      - '{__name__=~"kafka_consumer_((consumer_)?fetch_manager_(metrics_)?)?(fetch(_total|_rate|_(size|latency|throttle_time)_(avg|max)(_bytes|_seconds)?)?|(bytes|records)_consumed(_total|_rate)?|records_per_request_avg(_records)?)"}'
      # Commits and rebalances
      - '{__name__=~"kafka_consumer_((consumer_)?coordinator_(metrics_)?)?(assigned_partitions|commit(_total|_rate)?|(commit|rebalance)_latency_(avg|max)(_seconds)?|(failed_)?rebalance(_total|_rate_per_hour)?|last_heartbeat_seconds_ago)"}'
      # The poll loop
      - '{__name__=~"kafka_consumer_(consumer_metrics_)?(time_between_poll_(avg|max)|last_poll_seconds_ago|poll_idle_ratio_avg)"}'
      # Sending, errors and retries
      - '{__name__=~"kafka_producer_(producer_)?(topic_)?(metrics_)?((record_(send|error|retry)|(outgoing_)?byte|request|buffer_exhausted|batch_split)(_total|_rate)?|compression_rate)"}'
      # Batching, latency and the buffer
      - '{__name__=~"kafka_producer_(producer_metrics_)?((batch_size|record_size|request_size|records_per_request|compression_rate)_avg|(record_queue_time|request_latency|produce_throttle_time)_(avg|max)|buffer_(available|total)_bytes|bufferpool_wait_ratio|waiting_threads|requests_in_flight|metadata_age)"}'
      # Connections
      - '{__name__=~"kafka_(consumer|producer)_((consumer|producer)_metrics_)?(connection_count|(connection_(close|creation)|failed_(re)?authentication)(_total|_rate)?)"}'
    without: *threads
    relabel_configs: *fold-client-ids

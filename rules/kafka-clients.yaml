# Kafka consumers and producers: the figures for tuning them, with client ids that churn folded.
#
# It reads the names of the JMX exporter and of Micrometer. An application's other metrics pass through.
rules:
  # Each broker that a client talks to repeats the client's own figures.
  - name: kafka-clients-per-broker
    drop: '{__name__=~"kafka_(consumer|producer)_((consumer|producer)_)?node_.+"}'

  # Partitions to topics, and the threads of one consumer group or producer to one client.
  # A client's total has no topic label, so it never merges with its topics.
  - name: kafka-clients-tuning
    aggregate:
      # Fetching and lag
      - '{__name__=~"kafka_consumer_(consumer_)?fetch_manager_(metrics_)?(fetch(_total|_rate|_(size|latency|throttle_time)_(avg|max))?|(bytes|records)_consumed(_total|_rate)?|records_(per_request_avg|lag(_max)?|lead(_min)?))"}'
      # Commits and rebalances
      - '{__name__=~"kafka_consumer_(consumer_)?coordinator_(metrics_)?(assigned_partitions|commit(_total|_rate)?|(commit|rebalance)_latency_(avg|max)|(failed_)?rebalance(_total|_rate_per_hour)?|last_heartbeat_seconds_ago)"}'
      # The poll loop
      - '{__name__=~"kafka_consumer_(consumer_metrics_)?(time_between_poll_(avg|max)|last_poll_seconds_ago|poll_idle_ratio_avg)"}'
      # Sending, errors and retries
      - '{__name__=~"kafka_producer_(producer_)?(topic_)?(metrics_)?(record_(send|error|retry)|(outgoing_)?byte|request|buffer_exhausted)(_total|_rate)?"}'
      # Batching, latency and the buffer
      - '{__name__=~"kafka_producer_(producer_metrics_)?((batch_size|record_size|request_size|records_per_request|compression_rate)_avg|(record_queue_time|request_latency|produce_throttle_time)_(avg|max)|buffer_(available|total)_bytes|bufferpool_wait_ratio|waiting_threads|requests_in_flight|metadata_age)"}'
      # Connections
      - '{__name__=~"kafka_(consumer|producer)_((consumer|producer)_metrics_)?(connection_count|(connection_(close|creation)|failed_authentication)(_total|_rate)?)"}'
    without: [partition, spring_id, kafka_version]
    relabel_configs:
      # A UUID, as Kafka Streams and anonymous groups put in the id.
      - {source_labels: [client_id], regex: &uuid '(.+)[-.][0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(.*)', target_label: client_id, replacement: $1$2}
      - {source_labels: [clientId], regex: *uuid, target_label: clientId, replacement: $1$2}
      # The number of a thread: consumer-orders-12, producer-3, app-StreamThread-2-consumer.
      - {source_labels: [client_id], regex: &number '(.+)-\d+((?:-restore)?-consumer|-producer)?', target_label: client_id, replacement: $1$2}
      - {source_labels: [clientId], regex: *number, target_label: clientId, replacement: $1$2}

  # Selector timings, heartbeats, and averages over a window of what is kept as a present value.
  - name: kafka-clients-internals
    drop:
      - '{__name__=~"kafka_(consumer|producer)_.+", client_id!=""}'
      - '{__name__=~"kafka_(consumer|producer)_.+", clientId!=""}'

rule_files: [kafka-clients]
tests:
  - name: an average is weighted, and an idle client's NaN does not spoil it
    input: |
      kafka_consumer_fetch_manager_fetch_latency_avg{client_id="consumer-orders-1",spring_id="f.1"} 10
      kafka_consumer_fetch_manager_fetch_latency_avg{client_id="consumer-orders-2",spring_id="f.2"} 500
      kafka_consumer_fetch_manager_fetch_latency_avg{client_id="consumer-orders-3",spring_id="f.3"} NaN
      kafka_consumer_fetch_manager_fetch_rate{client_id="consumer-orders-1",spring_id="f.1"} 9
      kafka_consumer_fetch_manager_fetch_rate{client_id="consumer-orders-2",spring_id="f.2"} 1
      kafka_consumer_fetch_manager_fetch_rate{client_id="consumer-orders-3",spring_id="f.3"} 0
    expect: |
      kafka_consumer_fetch_manager_fetch_latency_avg{client_id="consumer-orders"} 59
      kafka_consumer_fetch_manager_fetch_rate{client_id="consumer-orders"} 10
    exactly: true

  - name: a client's total is not added to its topics
    input: |
      kafka_consumer_consumer_fetch_manager_metrics_records_consumed{client_id="consumer-g-1"} 30
      kafka_consumer_consumer_fetch_manager_metrics_records_consumed{client_id="consumer-g-1",topic="a"} 30
    expect: |
      kafka_consumer_consumer_fetch_manager_metrics_records_consumed{client_id="consumer-g",rollup="true"} 30
      kafka_consumer_consumer_fetch_manager_metrics_records_consumed{client_id="consumer-g",topic="a",rollup="true"} 30
    exactly: true

  - name: lag adds up, and the worst partition and the slowest thread show
    input: |
      kafka_consumer_fetch_manager_records_lag{clientId="consumer-g-1",topic="a",partition="0"} 40
      kafka_consumer_fetch_manager_records_lag{clientId="consumer-g-2",topic="a",partition="1"} 2
      kafka_consumer_fetch_manager_records_lag_max{clientId="consumer-g-1",topic="a",partition="0"} 45
      kafka_consumer_fetch_manager_records_lag_max{clientId="consumer-g-2",topic="a",partition="1"} 3
      kafka_consumer_fetch_manager_records_lead_min{clientId="consumer-g-1",topic="a",partition="0"} 1
      kafka_consumer_fetch_manager_records_lead_min{clientId="consumer-g-2",topic="a",partition="1"} 900
      kafka_consumer_last_poll_seconds_ago{clientId="consumer-g-1"} 280
      kafka_consumer_last_poll_seconds_ago{clientId="consumer-g-2"} -1
      kafka_consumer_poll_idle_ratio_avg{clientId="consumer-g-1"} 0.01
      kafka_consumer_poll_idle_ratio_avg{clientId="consumer-g-2"} 0.99
    expect: |
      kafka_consumer_fetch_manager_records_lag{clientId="consumer-g",topic="a"} 42
      kafka_consumer_fetch_manager_records_lag_max{clientId="consumer-g",topic="a"} 45
      kafka_consumer_fetch_manager_records_lead_min{clientId="consumer-g",topic="a"} 1
      kafka_consumer_last_poll_seconds_ago{clientId="consumer-g"} 280
      kafka_consumer_poll_idle_ratio_avg{clientId="consumer-g"} 0.01
    exactly: true

  - name: thread numbers and UUIDs leave the client id
    input: |
      kafka_producer_connection_count{client_id="producer-17"} 1
      kafka_producer_connection_count{client_id="checkout"} 2
      kafka_consumer_connection_count{client_id="consumer-anonymous.0b5c1f0e-6f0a-4c55-9d57-123456789012-4"} 3
      kafka_consumer_connection_count{client_id="app-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e-StreamThread-1-consumer"} 4
      kafka_consumer_connection_count{client_id="app-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e-StreamThread-1-restore-consumer"} 5
    expect: |
      kafka_producer_connection_count{client_id="producer"} 1
      kafka_producer_connection_count{client_id="checkout"} 2
      kafka_consumer_connection_count{client_id="consumer-anonymous"} 3
      kafka_consumer_connection_count{client_id="app-StreamThread-consumer"} 4
      kafka_consumer_connection_count{client_id="app-StreamThread-restore-consumer"} 5
    exactly: true

  - name: a producer that is replaced does not reset the count
    scrapes:
      - input: |
          kafka_producer_record_error_total{client_id="producer-1"} 50
      - input: |
          kafka_producer_record_error_total{client_id="producer-1"} 53
          kafka_producer_record_error_total{client_id="producer-2"} 0
      - input: |
          kafka_producer_record_error_total{client_id="producer-2"} 4
        expect: |
          kafka_producer_record_error_total{client_id="producer",rollup="true"} 7

  - name: internals go, and the application's own metrics stay
    input: |
      kafka_consumer_node_request_rate{client_id="c-1",node_id="node-1"} 3
      kafka_consumer_select_rate{client_id="c-1"} 3
      kafka_consumer_retries_total{handler="orders"} 3
      http_requests_total 8
    expect: |
      kafka_consumer_retries_total{handler="orders"} 3
      http_requests_total 8
    exactly: true

  - name: the short names of OpenTelemetry and Micronaut are read, also with a unit
    input: |
      kafka_consumer_records_lag{client_id="consumer-g-1",topic="a",partition="0"} 40
      kafka_consumer_records_lag{client_id="consumer-g-2",topic="a",partition="1"} 2
      kafka_consumer_records_lag_max_records{client_id="consumer-g-1",topic="a",partition="0"} 45
      kafka_consumer_records_lag_max_records{client_id="consumer-g-2",topic="a",partition="1"} 3
      kafka_consumer_fetch_latency_avg{client_id="consumer-g-1"} 10
      kafka_consumer_fetch_latency_avg{client_id="consumer-g-2"} 500
      kafka_consumer_fetch_rate{client_id="consumer-g-1"} 9
      kafka_consumer_fetch_rate{client_id="consumer-g-2"} 1
      kafka_consumer_failed_rebalance_total{client_id="consumer-g-1"} 7
      kafka_producer_request_latency_max{client_id="producer-1",node_id="node-1"} 80
    expect: |
      kafka_consumer_records_lag{client_id="consumer-g",topic="a"} 42
      kafka_consumer_records_lag_max_records{client_id="consumer-g",topic="a"} 45
      kafka_consumer_fetch_latency_avg{client_id="consumer-g"} 59
      kafka_consumer_fetch_rate{client_id="consumer-g"} 10
      kafka_consumer_failed_rebalance_total{client_id="consumer-g",rollup="true"} 7
      kafka_producer_request_latency_max{client_id="producer",node_id="node-1"} 80
    exactly: true

  - name: free buffer keeps its ratio to the whole, and the fullest producer still shows
    input: |
      kafka_producer_buffer_available_bytes{client_id="producer-1"} 100
      kafka_producer_buffer_available_bytes{client_id="producer-2"} 20
      kafka_producer_buffer_total_bytes{client_id="producer-1"} 100
      kafka_producer_buffer_total_bytes{client_id="producer-2"} 100
    expect: |
      kafka_producer_buffer_available_bytes{client_id="producer"} 120
      kafka_producer_buffer_total_bytes{client_id="producer"} 200
      kafka_producer_buffer_available_bytes_min{client_id="producer"} 20
    exactly: true

  - name: what the pack does not know passes through, though it has a client id
    input: &unknown |
      kafka_consumer_lag_seconds{client_id="consumer-g-1"} 80
      kafka_consumer_node_errors_total{client_id="consumer-g-1",node_id="node-1"} 2
      kafka_producer_response_total{handler="orders"} 3
    expect: *unknown
    exactly: true

  - name: Strimzi's lag adds up, and is not added to the maximum that shares its name
    input: |
      kafka_consumer_fetch_manager_records_lag{_objectname="kafka.consumer<type=consumer-fetch-manager-metrics, client-id=mirror-0, topic=a, partition=0><>records-lag",clientid="mirror-0",topic="a",partition="0"} 10
      kafka_consumer_fetch_manager_records_lag{_objectname="kafka.consumer<type=consumer-fetch-manager-metrics, client-id=mirror-1, topic=a, partition=1><>records-lag",clientid="mirror-1",topic="a",partition="1"} 20
      kafka_consumer_fetch_manager_records_lag{_objectname="kafka.consumer<type=consumer-fetch-manager-metrics, client-id=mirror-0, topic=a, partition=0><>records-lag-max",clientid="mirror-0",topic="a",partition="0"} 15
      kafka_consumer_fetch_manager_records_lag{_objectname="kafka.consumer<type=consumer-fetch-manager-metrics, client-id=mirror-1, topic=a, partition=1><>records-lag-max",clientid="mirror-1",topic="a",partition="1"} 45
      kafka_consumer_fetch_manager_records_lead{_objectname="kafka.consumer<type=consumer-fetch-manager-metrics, client-id=mirror-0, topic=a, partition=0><>records-lead",clientid="mirror-0",topic="a",partition="0"} 900
      kafka_consumer_fetch_manager_records_lead{_objectname="kafka.consumer<type=consumer-fetch-manager-metrics, client-id=mirror-1, topic=a, partition=1><>records-lead",clientid="mirror-1",topic="a",partition="1"} 800
      kafka_consumer_fetch_manager_records_lead{_objectname="kafka.consumer<type=consumer-fetch-manager-metrics, client-id=mirror-0, topic=a, partition=0><>records-lead-min",clientid="mirror-0",topic="a",partition="0"} 7
      kafka_consumer_fetch_manager_records_lead{_objectname="kafka.consumer<type=consumer-fetch-manager-metrics, client-id=mirror-1, topic=a, partition=1><>records-lead-min",clientid="mirror-1",topic="a",partition="1"} 5
    expect: |
      kafka_consumer_fetch_manager_records_lag{clientid="mirror",topic="a"} 30
      kafka_consumer_fetch_manager_records_lag_max{clientid="mirror",topic="a"} 45
      kafka_consumer_fetch_manager_records_lead{clientid="mirror",topic="a"} 800
      kafka_consumer_fetch_manager_records_lead_min{clientid="mirror",topic="a"} 5
    exactly: true

  - name: any other two figures that only _objectname tells apart stay apart
    input: |
      kafka_producer_request_rate{_objectname="kafka.producer<type=producer-metrics, client-id=producer-1><>request-rate",clientid="producer-1"} 1
      kafka_producer_request_rate{_objectname="kafka.producer<type=producer-metrics, client-id=producer-2><>request-rate",clientid="producer-2"} 2
      kafka_producer_request_rate{_objectname="kafka.producer<type=producer-node-metrics, client-id=producer-1, node-id=node-1><>request-rate",clientid="producer-1"} 4
    expect: |
      kafka_producer_request_rate{_objectname="kafka.producer<type=producer-metrics><>request-rate",clientid="producer"} 3
      kafka_producer_request_rate{_objectname="kafka.producer<type=producer-node-metrics, node-id=node-1><>request-rate",clientid="producer"} 4
    exactly: true

  - name: a Streams application loses its UUID everywhere, and its threads stay apart
    input: |
      kafka_stream_thread_process_latency_avg{thread_id="app-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e-StreamThread-1"} 1
      kafka_stream_thread_process_latency_avg{thread_id="app-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e-StreamThread-2"} 2
      kafka_streams_stream_metrics_alive_stream_threads{clientid="app-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e",process_id="0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e"} 3
      kafka_admin_client_connection_count{client_id="app-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e-admin"} 4
      kafka_consumer_start_time_seconds{clientId="app-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e-StateUpdater-1-restore-consumer"} 5
      kafka_admin_client_connection_count{client_id="tenant-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e"} 6
    expect: |
      kafka_stream_thread_process_latency_avg{thread_id="app-StreamThread-1"} 1
      kafka_stream_thread_process_latency_avg{thread_id="app-StreamThread-2"} 2
      kafka_streams_stream_metrics_alive_stream_threads{clientid="app"} 3
      kafka_admin_client_connection_count{client_id="app-admin"} 4
      kafka_consumer_start_time_seconds{clientId="app-StateUpdater-1-restore-consumer"} 5
      kafka_admin_client_connection_count{client_id="tenant-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e"} 6
    exactly: true

rule_files: [zookeeper]
tests:
  - name: reads under each top-level znode add up, and their quantiles go
    input: |
      # TYPE read_per_namespace summary
      read_per_namespace{key="a",quantile="0.5"} 10
      read_per_namespace_count{key="a"} 2
      read_per_namespace_sum{key="a"} 20
      read_per_namespace{key="b",quantile="0.5"} 30
      read_per_namespace_count{key="b"} 1
      read_per_namespace_sum{key="b"} 30
    expect: |
      read_per_namespace_count{rollup="true"} 3
      read_per_namespace_sum{rollup="true"} 50
    exactly: true

  - name: connections, znodes in names and pipeline stages go
    input: |
      zookeeper_connections_packetssent{client_address="10.0.0.1",connection_id="0x1"} 5
      zk_min_controller_write_per_namespace 3
      prep_processor_queue_time_ms{quantile="0.99"} 1
      zookeeper_numaliveconnections 1
    expect: |
      zookeeper_numaliveconnections 1
    exactly: true

  - name: what a rolling upgrade needs passes through
    input: &health |
      readlatency{quantile="0.99"} 4
      updatelatency{quantile="0.99"} 40
      quorum_ack_latency{quantile="0.99"} 30
      learner_handler_qp_time_ms{key="2",quantile="0.99"} 9
      fsynctime_sum 900
      snapshottime_sum 100
      election_time_count 3
      synced_followers 1
      global_sessions 12
      stale_sessions_expired 1
      num_alive_connections 12
      outstanding_requests 700
      znode_count 5000
      approximate_data_size 90000
      watch_count 40
      open_file_descriptor_count 80
      avg_latency 2
      zk_up 0
      zk_ruok 0
      zk_server_leader 0
    expect: *health

  - name: a name is not dropped for starting like one of a connection or a stage
    input: &unknown |
      zookeeper_connections_rejected 4
      prep_processor_errors 2
    expect: *unknown

# ZooKeeper: latency, quorum, sessions and disks, without per-connection, per-znode and pipeline series.
#
# ZooKeeper's own names have no prefix, so give this pack to a job that scrapes ZooKeeper alone.
metrics:
  # Running counts that ZooKeeper declares as gauges.
  - match:
      - '{__name__=~"(zk_)?(packets_(received|sent)|auth_failed_count|non_mtls_.+_conn_count)"}'
      - '{__name__=~"(?i)zookeeper_packets(received|sent)"}'
    merge: counter
  # Every member holds the same tree and the same sessions.
  - match: [znode_count, approximate_data_size, ephemerals_count, global_sessions, quorum_size]
    merge: max
  - match: [avg_latency, max_latency]
    merge: max
  - match: [min_latency, uptime]
    merge: min

rules:
  # The JMX exporter writes one set for each client session, and sessions come and go.
  - name: zookeeper-connections
    drop: 'zookeeper_connections_*{connection_id!=""}'

  # `key` is a top-level znode. Bytes and operations are added up; their quantiles cannot be.
  - name: zookeeper-znodes
    aggregate: [read_per_namespace, write_per_namespace]
    without: [key]

  # Exporters of `mntr` put the znode in the name.
  - name: zookeeper-znodes-in-names
    drop: '{__name__=~"zk_(avg|min|max|cnt|sum)_.+_(read|write)_per_namespace"}'

  # Timings and queue sizes of each thread that a request passes. What clients see (readlatency,
  # updatelatency), what the quorum takes (quorum_ack_latency, propagation_latency) and what the
  # disk takes (fsynctime, snapshottime, sync_processor_queue_and_flush_time_ms) all stay.
  - name: zookeeper-pipeline
    drop:
      - '{__name__=~"((prep|sync|commit|proposal)_process_time|close_session_prep_time|om_(commit|proposal)_process_time_ms|(local|server)_write_committed_time_ms)(_sum|_count)?"}'
      - '{__name__=~"(prep_processor_(queue_size|queue_time_ms|request_queued)|sync_processor_(batch_size|queue_(flush_)?time_ms|request_queued))(_sum|_count)?"}'
      - '{__name__=~"(read|write|commit)_(commit_proc_(issued|req_queued)|(commitproc|final_proc)_time_ms)(_sum|_count)?"}'
      - '{__name__=~"((concurrent_request_processing|write_batch_time)_in_commit_processor|time_waiting_empty_pool_in_commit_processor_read_ms)(_sum|_count)?"}'
      - '{__name__=~"((reads_after_write_in|reads_issued_from|requests_in)_session_queue|pending_session_queue_size|session_queues_drained)(_sum|_count)?"}'
      - '{__name__=~"request_commit_queued|requests_not_forwarded_to_commit_processor|outstanding_changes_(queued|removed)"}'
      - '{__name__=~"(proposal_ack_creation_latency|socket_closing_time|netty_queued_buffer_capacity|connection_token_deficit)(_sum|_count)?"}'
      - '{__name__=~"(add_dead_watcher_stall_time|dead_watchers_(cleaner_latency|cleared|queued)|node_(changed|children|created|deleted)_watch_count)(_sum|_count)?"}'

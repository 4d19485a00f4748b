# ZooKeeper: latency, quorum, sessions and disks, without per-connection, per-znode and pipeline series.
#
# ZooKeeper's own names have no prefix, so give this pack to a job that scrapes ZooKeeper alone.
metrics:
  # Running counts that ZooKeeper declares as gauges.
  - match: [packets_received, packets_sent, auth_failed_count, non_mtls_*_conn_count]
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
    drop: zookeeper_connections_*

  # `key` is a top-level znode. Bytes and operations are added up; their quantiles cannot be.
  - name: zookeeper-znodes
    aggregate: [read_per_namespace, write_per_namespace]
    without: [key]

  # Exporters of `mntr` put the znode in the name.
  - name: zookeeper-znodes-in-names
    drop: '{__name__=~"zk_.+_(read|write)_per_namespace"}'

  # Timings and queue sizes of each thread that a request passes. What clients see (readlatency,
  # updatelatency), what the quorum takes (quorum_ack_latency, propagation_latency) and what the
  # disk takes (fsynctime, snapshottime, sync_processor_queue_and_flush_time_ms) all stay.
  - name: zookeeper-pipeline
    drop:
      - '{__name__=~"(prep_process(or)?|close_session_prep|(om_)?(commit|proposal)_process|(local|server)_write_committed)_.+"}'
      - '{__name__=~"(read|write|commit)_(commit_?proc|final_proc)_.+|.+_commit_processor(_.+)?"}'
      - '{__name__=~"sync_(process_time|processor_(batch_size|queue_(flush_)?time_ms|request_queued))(_sum|_count)?"}'
      - '{__name__=~"(.+_session_queue|session_queues_drained)(_size)?(_sum|_count)?|request_commit_queued|outstanding_changes_.+"}'
      - '{__name__=~"(proposal_ack_creation_latency|socket_closing_time|netty_queued_buffer_capacity|connection_token_deficit)(_sum|_count)?"}'
      - '{__name__=~"(add_)?dead_watchers?_.+|node_(changed|children|created|deleted)_watch_count(_sum|_count)?"}'

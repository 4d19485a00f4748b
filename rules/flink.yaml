# Flink: subtasks merged to tasks and operators, with no label that changes when a task restarts.
#
# The JobManager's series, and each TaskManager's own (JVM, memory, garbage collection), pass through.
rules:
  # Latency percentiles cannot be merged, so the worst subtask's gets a name of its own.
  - name: flink-worst-latency
    aggregate: '{__name__=~"flink_taskmanager_job_(task_mailboxLatencyMs|(task_)?latency_.*operator_subtask_index_latency)", quantile="0.99"}'
    without: [subtask_index, operator_subtask_index, source_subtask_index, task_attempt_id, task_attempt_num, host, tm_id, instance, __target_labels__]
    as: '*_max'
    merge: max

  # Each of these repeats, splits or counts in other units something that stays.
  - name: flink-restated
    drop:
      - '{__name__=~"flink_taskmanager_job_(task_mailboxLatencyMs|(task_)?latency_.*operator_subtask_index_latency)(_count)?"}'
      - '{__name__=~"flink_taskmanager_job_task_Shuffle_Netty_Input_num(Buffers|Bytes)In(Local|Remote)(PerSecond)?"}'
      - '{__name__=~"flink_taskmanager_job_task_((numBuffers(InLocal|InRemote|Out)|numFiredTimers)(PerSecond)?|numBytesIn(Local|Remote)|mailboxMailsPerSecond)"}'
      - '{__name__=~"flink_taskmanager_job_task_(softBackPressuredTimeMsPerSecond|accumulateIdleTimeMs|max(Soft|Hard)BackPressureTimeMs)"}'
      - '{__name__=~"flink_taskmanager_job_task_(Shuffle_Netty_(In|Out)put_B|b)uffers_(input(Exclusive|Floating)BuffersUsage|(in|out)putQueueSize)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_(numBytes(In|Out)PerSecond|num(Bytes|Records)Send)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_split_watermark_(accumulated(Active|Idle|Paused)TimeMs|activeTimeMsPerSecond)"}'

  # Beside the busiest subtask, the mean tells skew from a task that needs more parallelism.
  - name: flink-mean-busy-time
    aggregate: flink_taskmanager_job_task_busyTimeMsPerSecond
    without: &subtask [subtask_index, task_attempt_id, task_attempt_num, host, tm_id, instance, __target_labels__, split]
    as: '*_mean'
    merge: mean
    continue: true

  # A sum would hide the one subtask that has stopped reading.
  - name: flink-slowest-input
    aggregate: flink_taskmanager_job_task_numRecordsInPerSecond
    without: *subtask
    as: '*_min'
    merge: min
    continue: true

  # How many subtasks a task has running.
  - name: flink-subtasks
    aggregate: flink_taskmanager_job_task_isBackPressured
    without: *subtask
    as: flink_taskmanager_job_task_subtasks
    merge: count
    continue: true

  # The lowest watermark leaves out a subtask that has none, and that subtask may be the fault.
  # Counting those that have one, not those that lack one, adds no series at a restart.
  - name: flink-subtasks-with-watermark
    aggregate: flink_taskmanager_job_task_currentInputWatermark
    where: '> -9e18'
    without: *subtask
    as: flink_taskmanager_job_task_subtasksWithWatermark
    merge: count
    continue: true

  # A backlog is a sum below; this is its worst subtask.
  - name: flink-worst-backlog
    aggregate:
      - flink_taskmanager_job_task_operator_pendingRecords
      - flink_taskmanager_job_task_operator_*rocksdb_estimate_pending_compaction_bytes
    without: *subtask
    as: '*_max'
    merge: max
    continue: true

  # Flink's own figures, each merged by its meaning. Subtasks move between TaskManagers when they
  # restart, so the labels that name a TaskManager go too.
  - name: flink-tasks
    aggregate:
      # Throughput
      - '{__name__=~"flink_taskmanager_job_task_(operator_)?num(Records|Bytes)(In|Out)(Local|Remote)?(PerSecond|Errors)?"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_(numRecordsSendErrors|numLateRecordsDropped|lateRecordsDroppedRate|(total|successful|alreadyCommitted|failed|retried|pending)Committables)"}'
      # Load, back-pressure and checkpoints
      - '{__name__=~"flink_taskmanager_job_task_((busy|idle|backPressured|hardBackPressured|changelogBusy)TimeMsPerSecond|accumulate(Busy|BackPressured)TimeMs|isBackPressured)"}'
      - '{__name__=~"flink_taskmanager_job_task_(checkpoint(AlignmentTime|StartDelayNanos)|initializationTime|mailboxQueueSize)"}'
      - '{__name__=~"flink_taskmanager_job_task_(Shuffle_Netty_(In|Out)put_B|b)uffers_((in|out)PoolUsage|(in|out)putQueueLength)"}'
      # Event time, sources and sinks
      - '{__name__=~"flink_taskmanager_job_task_(operator_)?current(Input\\d*|Output)Watermark"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_split_watermark_(currentWatermark|(idle|paused)TimeMsPerSecond)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_(current(Emit|Fetch)EventTimeLag|watermark(Lag|Latency)|sourceIdleTime|pending(Records|Bytes)|currentSendTime)"}'
      # RocksDB
      - '{__name__=~"flink_taskmanager_job_task_operator_rocksdb_(stall_micros|block_cache_(hit|miss)|(iter_)?bytes_read|bytes_written|compact_(read|write)_bytes)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_.*rocksdb_(is_write_stopped|actual_delayed_write_rate|background_errors|block_cache_(capacity|(pinned_)?usage))"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_.*rocksdb_(estimate_(num_keys|live_data_size|pending_compaction_bytes|table_readers_mem)|(mem_table_flush|compaction)_pending)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_.*rocksdb_num_(immutable_mem_table|(entries|deletes)_(active_mem_table|imm_mem_tables)|snapshots|live_versions|running_(compactions|flushes)|files_at_level.+)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_.*rocksdb_((cur_)?size_(active_mem_table|all_mem_tables)|(total|live)_sst_files_size)"}'
    without: *subtask

  # Under its own name an offset becomes a counter below, for rate(). This is the position.
  - name: flink-kafka-positions
    aggregate: &offsets '{__name__=~"flink_taskmanager_job_task_operator_KafkaSourceReader_topic_partition_(current|committed)Offset"}'
    without: &partition [subtask_index, task_attempt_id, task_attempt_num, host, tm_id, instance, __target_labels__, partition]
    as: '*_position'
    merge: sum
    continue: true

  # Free buffer is added up below, like the whole buffer. This is the producer with the least.
  - name: flink-kafka-fullest-buffer
    aggregate: flink_taskmanager_job_task_operator_KafkaProducer_buffer_available_bytes
    without: *partition
    as: '*_min'
    merge: min
    continue: true

  # The Kafka connector's offsets, commits, failures and the figures for tuning its clients.
  - name: flink-kafka
    aggregate:
      - *offsets
      - '{__name__=~"flink_taskmanager_job_task_operator_KafkaSourceReader_commits(Succeeded|Failed)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_KafkaSourceReader_KafkaConsumer_(fetch_rate|(fetch_size|fetch_latency|fetch_throttle_time|commit_latency)_(avg|max)|commit_rate|(bytes|records)_consumed_(rate|total)|records_(per_request_avg|lag(_max|_avg)?|lead(_min)?)|assigned_partitions|time_between_poll_max|last_poll_seconds_ago|failed_((re)?authentication|rebalance)_total)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_KafkaProducer_(record_(send|error|retry)_(rate|total)|(outgoing_byte|request)_rate|(batch_size|record_queue_time|request_latency|produce_throttle_time)_avg|request_latency_max|buffer_(available|total)_bytes|bufferpool_wait_ratio|(failed_(re)?authentication|buffer_exhausted)_total)"}'
    without: *partition

  # The connector copies every client metric, about a hundred for each subtask. These are the rest.
  - name: flink-kafka-internals
    drop:
      # Both kinds of client: sockets, logins and version
      - '{__name__=~"flink_taskmanager_job_task_operator_(KafkaSourceReader_KafkaConsumer|KafkaProducer)_(connection_(close|creation|count)|(incoming|outgoing)_byte|io_?(wait_?)?(ratio|time(_ns)?)|network_io|request(_size|_latency)?|response|select)(_total|_rate|_avg|_max)?"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_(KafkaSourceReader_KafkaConsumer|KafkaProducer)_((successful_(re)?authentication(_no_reauth)?|reauthentication_latency)_(total|rate|avg|max)|failed_(re)?authentication_rate|commit_id|version|start_time_ms|count)"}'
      # Consumers: heartbeats, rebalances and time spent in calls
      - '{__name__=~"flink_taskmanager_job_task_operator_KafkaSourceReader_KafkaConsumer_(heartbeat(_response_time)?|(join|sync)(_time)?|rebalance(_latency)?|partition_(assigned|lost|revoked)_latency|commit|fetch|(commit_sync|committed)_time_ns)_(total|rate|avg|max)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_KafkaSourceReader_KafkaConsumer_((failed_)?rebalance_rate_per_hour|last_(heartbeat|rebalance)_seconds_ago|(poll_idle_ratio|time_between_poll|records_lead)_avg|preferred_read_replica)"}'
      # Producers: batching and time spent in calls
      - '{__name__=~"flink_taskmanager_job_task_operator_KafkaProducer_((batch_size|record_size|record_queue_time|produce_throttle_time)_max|(record_size|records_per_request|compression_rate)_avg|batch_split_(total|rate)|buffer_exhausted_rate|metadata_age|requests_in_flight|waiting_threads)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_KafkaProducer_(flush|(bufferpool|metadata)_wait|txn_(abort|begin|commit|init|prepare|send_offsets))_time(_ns)?_total"}'

  # A job's own metrics may be counters or gauges, and the reporter does not say which. So each
  # keeps its subtask and its value, and loses only the labels that a restart changes. Two
  # attempts of one subtask overlap for a moment at most; max keeps that from counting twice.
  - name: flink-other-task-metrics
    aggregate: 'flink_taskmanager_job_*{task_attempt_id!=""}'
    without: [task_attempt_id, task_attempt_num, host, tm_id, instance, __target_labels__]
    merge: max

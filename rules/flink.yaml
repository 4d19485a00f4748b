# Flink: subtasks merged to tasks and operators, with no label that changes when a task restarts.
#
# The JobManager's series, and each TaskManager's own (JVM, memory, garbage collection), pass through.
rules:
  # Latency percentiles cannot be merged, so the worst subtask's gets a name of its own.
  - name: flink-worst-latency
    aggregate:
      - 'flink_taskmanager_job_task_mailboxLatencyMs{quantile="0.99"}'
      - 'flink_taskmanager_job_*latency_*_latency{quantile="0.99"}'
    without: [subtask_index, operator_subtask_index, source_subtask_index, task_attempt_id, task_attempt_num, host, tm_id, instance]
    as: '*_max'
    merge: max

  # Each of these repeats, splits or counts in other units something that stays.
  - name: flink-restated
    drop:
      - flink_taskmanager_job_task_mailboxLatencyMs*
      - flink_taskmanager_job_*latency_*_latency*
      - flink_taskmanager_job_task_Shuffle_Netty_Input_num*
      - '{__name__=~"flink_taskmanager_job_task_(numBuffers.+|numBytesIn(Local|Remote)|numFiredTimers.*|mailboxMailsPerSecond)"}'
      - '{__name__=~"flink_taskmanager_job_task_(softBackPressuredTimeMsPerSecond|accumulateIdleTimeMs|max(Soft|Hard)BackPressureTimeMs)"}'
      - '{__name__=~"flink_taskmanager_job_task_.*uffers_(input(Exclusive|Floating)BuffersUsage|(in|out)putQueueSize)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_(numBytes(In|Out)PerSecond|num(Bytes|Records)Send(Errors)?)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_split_watermark_(accumulated.+|activeTimeMsPerSecond)"}'

  # Beside the busiest subtask, the mean tells skew from a task that needs more parallelism.
  - name: flink-mean-busy-time
    aggregate: flink_taskmanager_job_task_busyTimeMsPerSecond
    without: &subtask [subtask_index, task_attempt_id, task_attempt_num, host, tm_id, instance, split]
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
      - '{__name__=~"flink_taskmanager_job_task_operator_(numLateRecordsDropped|lateRecordsDroppedRate|(total|successful|alreadyCommitted|failed|retried|pending)Committables)"}'
      # Load, back-pressure and checkpoints
      - '{__name__=~"flink_taskmanager_job_task_((busy|idle|backPressured|hardBackPressured|changelogBusy)TimeMsPerSecond|accumulate.+TimeMs|isBackPressured)"}'
      - '{__name__=~"flink_taskmanager_job_task_(checkpoint(AlignmentTime|StartDelayNanos)|initializationTime|mailboxQueueSize)"}'
      - '{__name__=~"flink_taskmanager_job_task_(Shuffle_Netty_(In|Out)put_B|b)uffers_((in|out)PoolUsage|(in|out)putQueueLength)"}'
      # Event time, sources and sinks
      - '{__name__=~"flink_taskmanager_job_task_(operator_)?current(Input\\d*|Output)Watermark"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_split_watermark_(currentWatermark|(idle|paused)TimeMsPerSecond)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_(current(Emit|Fetch)EventTimeLag|watermark(Lag|Latency)|sourceIdleTime|pending(Records|Bytes)|currentSendTime)"}'
      # RocksDB
      - '{__name__=~"flink_taskmanager_job_task_operator_rocksdb_(stall_micros|block_cache_(hit|miss)|(iter_)?bytes_read|bytes_written|compact_(read|write)_bytes)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_.*rocksdb_(is_write_stopped|actual_delayed_write_rate|background_errors|block_cache_(capacity|(pinned_)?usage))"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_.*rocksdb_(estimate_.+|num_.+|.+_pending|.*size.*)"}'
    without: *subtask

  # The Kafka connector's offsets, commits and the figures for tuning its clients.
  - name: flink-kafka
    aggregate:
      - flink_taskmanager_job_task_operator_KafkaSourceReader_commits*
      - flink_taskmanager_job_task_operator_KafkaSourceReader_topic_partition_*Offset
      - '{__name__=~"flink_taskmanager_job_task_operator_KafkaSourceReader_KafkaConsumer_(fetch_rate|(fetch_size|fetch_latency|fetch_throttle_time|commit_latency)_(avg|max)|commit_rate|(bytes|records)_consumed_(rate|total)|records_(per_request_avg|lag_max|lead_min)|assigned_partitions|time_between_poll_max|last_poll_seconds_ago|failed_authentication_total)"}'
      - '{__name__=~"flink_taskmanager_job_task_operator_KafkaProducer_(record_(send|error|retry)_(rate|total)|(outgoing_byte|request)_rate|(batch_size|record_queue_time|request_latency|produce_throttle_time)_avg|request_latency_max|buffer_available_bytes|bufferpool_wait_ratio|failed_authentication_total)"}'
    without: [subtask_index, task_attempt_id, task_attempt_num, host, tm_id, instance, partition]

  # The connector copies every client metric, about a hundred for each subtask.
  - name: flink-kafka-internals
    drop:
      - flink_taskmanager_job_task_operator_KafkaSourceReader_KafkaConsumer_*
      - flink_taskmanager_job_task_operator_KafkaProducer_*

  # A job's own metrics may be counters or gauges, and the reporter does not say which. So each
  # keeps its subtask and its value, and loses only the labels that a restart changes. Two
  # attempts of one subtask overlap for a moment at most; max keeps that from counting twice.
  - name: flink-other-task-metrics
    aggregate: 'flink_taskmanager_job_*{task_attempt_id!=""}'
    without: [task_attempt_id, task_attempt_num, host, tm_id, instance]
    merge: max

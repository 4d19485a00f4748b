# What the numbers of Flink's Prometheus reporter mean. It declares every counter a gauge.
#
# The Kafka clients inside Flink's connector are in kafka.yaml, with the other Kafka clients.
metrics:
  # What the flink pack derives
  - match: flink_taskmanager_job_task_numRecordsInPerSecond_min
    merge: min
  - match:
      - flink_taskmanager_job_task_operator_pendingRecords_max
      - flink_taskmanager_job_task_*atency*_max
    merge: max

  # Running counts, which start again from 0 when a task restarts
  - match:
      - '{__name__=~"flink_taskmanager_job_task_(operator_|Shuffle_Netty_Input_)?num(Records|Bytes|Buffers)(In|Out|Send)(Local|Remote|Errors)?"}'
      - flink_taskmanager_job_task_accumulate*TimeMs
      - flink_taskmanager_job_task_numFiredTimers
      - flink_taskmanager_job_task_operator_numLateRecordsDropped
      - '{__name__=~"flink_taskmanager_job_task_operator_(total|successful|alreadyCommitted|failed|retried)Committables"}'
      - flink_taskmanager_job_task_operator_split_watermark_accumulated*TimeMs
      - flink_taskmanager_job_task_operator_KafkaSourceReader_commits*
      - '{__name__=~"flink_taskmanager_job_task_operator_rocksdb_(stall_micros|block_cache_(hit|miss)|(iter_)?bytes_read|bytes_written|compact_(read|write)_bytes)"}'
      - flink_taskmanager_job_task_operator_*rocksdb_background_errors
      - flink_*_Status_JVM_GarbageCollector_*_Count
      - flink_*_Status_JVM_GarbageCollector_*_Time
      - flink_*_Status_JVM_CPU_Time
      - flink_*_Status_JVM_ClassLoader_Classes*oaded
      - flink_jobmanager_job_numRestarts
      - flink_jobmanager_job_numberOfCompletedCheckpoints
      - flink_jobmanager_job_numberOfFailedCheckpoints
      - flink_jobmanager_job_totalNumberOfCheckpoints
    merge: counter

  # A task is as slow as its slowest subtask. Busy times of 0, 0, 1000 and 0 are a bottleneck, not 250
  - match: flink_taskmanager_job_task_*idleTimeMsPerSecond
    merge: min
  - match:
      - flink_*TimeMsPerSecond
      - flink_taskmanager_job_task_isBackPressured
      - flink_taskmanager_job_task_max*BackPressureTimeMs
      - flink_taskmanager_job_task_checkpointAlignmentTime
      - flink_taskmanager_job_task_checkpointStartDelayNanos
      - flink_taskmanager_job_task_initializationTime
      - flink_taskmanager_job_task_mailboxQueueSize
      - '{__name__=~"flink_taskmanager_job_task_(Shuffle_Netty_(In|Out)put_B|b)uffers_.+"}'
    merge: max
  - match:
      - flink_taskmanager_job_task_operator_current*EventTimeLag
      - flink_taskmanager_job_task_operator_currentSendTime
      - flink_taskmanager_job_task_operator_watermarkLag
      - flink_taskmanager_job_task_operator_watermarkLatency
      - flink_taskmanager_job_task_operator_sourceIdleTime
      - flink_jobmanager_job_lastCheckpointDuration
    merge: max
    ignore: [-1] # not yet known

  # Event time stands where the lowest watermark stands
  - match: flink_taskmanager_job_task_*current*Watermark
    merge: min
    ignore: ['< -9e18'] # Long.MIN_VALUE: no watermark yet

  - match: flink_taskmanager_job_task_operator_KafkaSourceReader_topic_partition_*Offset
    merge: counter # a plain sum would dip while a subtask restarts
    ignore: ['< 0'] # nothing read or committed yet
  - match: flink_taskmanager_job_task_operator_KafkaSourceReader_topic_partition_*Offset_position
    merge: sum
    ignore: ['< 0']

  # RocksDB. All states of a slot share one block cache, and each reports the whole of it
  - match:
      - flink_taskmanager_job_task_operator_*rocksdb_block_cache_*usage
      - flink_taskmanager_job_task_operator_*rocksdb_block_cache_capacity
      - flink_taskmanager_job_task_operator_*rocksdb_is_write_stopped
      - flink_taskmanager_job_task_operator_*rocksdb_estimate_pending_compaction_bytes_max
    merge: max
  - match: flink_taskmanager_job_task_operator_*rocksdb_actual_delayed_write_rate
    merge: min
    ignore: [0] # writes are not delayed

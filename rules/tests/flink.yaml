rule_files: [flink]
tests:
  - name: one busy or stalled subtask is not averaged away
    input: |
      flink_taskmanager_job_task_busyTimeMsPerSecond{task_name="t",subtask_index="0",task_attempt_id="a0"} 0
      flink_taskmanager_job_task_busyTimeMsPerSecond{task_name="t",subtask_index="1",task_attempt_id="a1"} 1000
      flink_taskmanager_job_task_busyTimeMsPerSecond{task_name="t",subtask_index="2",task_attempt_id="a2"} NaN
      flink_taskmanager_job_task_backPressuredTimeMsPerSecond{task_name="t",subtask_index="0",task_attempt_id="a0"} 600
      flink_taskmanager_job_task_backPressuredTimeMsPerSecond{task_name="t",subtask_index="1",task_attempt_id="a1"} 300
      flink_taskmanager_job_task_isBackPressured{task_name="t",subtask_index="0",task_attempt_id="a0"} 1
      flink_taskmanager_job_task_isBackPressured{task_name="t",subtask_index="1",task_attempt_id="a1"} 1
      flink_taskmanager_job_task_numRecordsInPerSecond{task_name="t",subtask_index="0",task_attempt_id="a0"} 0
      flink_taskmanager_job_task_numRecordsInPerSecond{task_name="t",subtask_index="1",task_attempt_id="a1"} 80
    expect: |
      flink_taskmanager_job_task_busyTimeMsPerSecond{task_name="t"} 1000
      flink_taskmanager_job_task_busyTimeMsPerSecond_mean{task_name="t"} 500
      flink_taskmanager_job_task_backPressuredTimeMsPerSecond{task_name="t"} 600
      flink_taskmanager_job_task_isBackPressured{task_name="t"} 1
      flink_taskmanager_job_task_subtasks{task_name="t"} 2
      flink_taskmanager_job_task_numRecordsInPerSecond{task_name="t"} 80
      flink_taskmanager_job_task_numRecordsInPerSecond_min{task_name="t"} 0
    exactly: true

  - name: the watermark is the lowest there is, and a subtask without one shows in the count
    input: |
      flink_taskmanager_job_task_currentInputWatermark{task_name="t",subtask_index="0",task_attempt_id="a0"} 1.7E12
      flink_taskmanager_job_task_currentInputWatermark{task_name="t",subtask_index="1",task_attempt_id="a1"} 1.6E12
      flink_taskmanager_job_task_currentInputWatermark{task_name="t",subtask_index="2",task_attempt_id="a2"} -9.223372036854776E18
    expect: |
      flink_taskmanager_job_task_currentInputWatermark{task_name="t"} 1.6E12
      flink_taskmanager_job_task_subtasksWithWatermark{task_name="t"} 2
    exactly: true

  - name: a task that restarts on another TaskManager keeps its series and its count
    scrapes:
      - targets:
          one: |
            flink_taskmanager_job_task_numRecordsIn{task_name="t",task_attempt_id="a",task_attempt_num="0",tm_id="x",host="x"} 900
      - targets:
          one: |
            flink_taskmanager_job_task_numRecordsIn{task_name="t",task_attempt_id="a",task_attempt_num="0",tm_id="x",host="x"} 950
          two: |
            flink_taskmanager_job_task_numRecordsIn{task_name="t",task_attempt_id="b",task_attempt_num="1",tm_id="y",host="y"} 0
      - targets:
          two: |
            flink_taskmanager_job_task_numRecordsIn{task_name="t",task_attempt_id="b",task_attempt_num="1",tm_id="y",host="y"} 8
        expect: |
          flink_taskmanager_job_task_numRecordsIn{task_name="t",rollup="true"} 58
        exactly: true

  - name: RocksDB's shared cache is not added up, and the worst delay is the lowest rate but 0
    input: |
      flink_taskmanager_job_task_operator_s_rocksdb_block_cache_capacity{task_name="t",subtask_index="0",task_attempt_id="a0"} 100
      flink_taskmanager_job_task_operator_s_rocksdb_block_cache_capacity{task_name="t",subtask_index="1",task_attempt_id="a1"} 100
      flink_taskmanager_job_task_operator_s_rocksdb_actual_delayed_write_rate{task_name="t",subtask_index="0",task_attempt_id="a0"} 0
      flink_taskmanager_job_task_operator_s_rocksdb_actual_delayed_write_rate{task_name="t",subtask_index="1",task_attempt_id="a1"} 4000
      flink_taskmanager_job_task_operator_s_rocksdb_actual_delayed_write_rate{task_name="t",subtask_index="2",task_attempt_id="a2"} 9000
      flink_taskmanager_job_task_operator_s_rocksdb_is_write_stopped{task_name="t",subtask_index="0",task_attempt_id="a0"} 0
      flink_taskmanager_job_task_operator_s_rocksdb_is_write_stopped{task_name="t",subtask_index="1",task_attempt_id="a1"} 1
    expect: |
      flink_taskmanager_job_task_operator_s_rocksdb_block_cache_capacity{task_name="t"} 100
      flink_taskmanager_job_task_operator_s_rocksdb_actual_delayed_write_rate{task_name="t"} 4000
      flink_taskmanager_job_task_operator_s_rocksdb_is_write_stopped{task_name="t"} 1
    exactly: true

  - name: a Kafka source's lag is a sum and a worst subtask
    input: |
      flink_taskmanager_job_task_operator_pendingRecords{task_name="t",subtask_index="0",task_attempt_id="a0"} 700
      flink_taskmanager_job_task_operator_pendingRecords{task_name="t",subtask_index="1",task_attempt_id="a1"} 20
    expect: |
      flink_taskmanager_job_task_operator_pendingRecords{task_name="t"} 720
      flink_taskmanager_job_task_operator_pendingRecords_max{task_name="t"} 700

  - name: a job's own metric keeps its subtask and its value
    input: |
      flink_taskmanager_job_task_operator_basketSize{task_name="t",subtask_index="0",task_attempt_id="a0"} 3
      flink_taskmanager_job_task_operator_basketSize{task_name="t",subtask_index="1",task_attempt_id="a1"} 4
      flink_taskmanager_job_task_operator_lookup{task_name="t",subtask_index="0",task_attempt_id="a0",quantile="0.99"} 12
    expect: |
      flink_taskmanager_job_task_operator_basketSize{task_name="t",subtask_index="0"} 3
      flink_taskmanager_job_task_operator_basketSize{task_name="t",subtask_index="1"} 4
      flink_taskmanager_job_task_operator_lookup{task_name="t",subtask_index="0",quantile="0.99"} 12
    exactly: true

  - name: what the usual alerts read of the JobManager and the JVM passes through
    input: &alerts |
      flink_jobmanager_numRunningJobs{host="h"} 0
      flink_jobmanager_job_numRestarts{host="h",job_name="j"} 4
      flink_jobmanager_job_numberOfFailedCheckpoints{host="h",job_name="j"} 2
      flink_jobmanager_job_lastCheckpointDuration{host="h",job_name="j"} 90000
      flink_taskmanager_Status_JVM_GarbageCollector_All_Time{host="h",tm_id="x"} 5000
      flink_taskmanager_Status_JVM_Memory_Heap_Used{host="h",tm_id="x"} 95
    expect: *alerts

  - name: a Kafka source's offset does not fall while a subtask restarts
    scrapes:
      - input: |
          flink_taskmanager_job_task_operator_KafkaSourceReader_topic_partition_currentOffset{topic="a",partition="0",task_attempt_id="a0"} 1000
          flink_taskmanager_job_task_operator_KafkaSourceReader_topic_partition_currentOffset{topic="a",partition="1",task_attempt_id="a1"} 5000
      - input: |
          flink_taskmanager_job_task_operator_KafkaSourceReader_topic_partition_currentOffset{topic="a",partition="0",task_attempt_id="a0"} 1010
          flink_taskmanager_job_task_operator_KafkaSourceReader_topic_partition_currentOffset{topic="a",partition="1",task_attempt_id="b1"} -1
        expect: |
          flink_taskmanager_job_task_operator_KafkaSourceReader_topic_partition_currentOffset{topic="a",rollup="true"} 10
          flink_taskmanager_job_task_operator_KafkaSourceReader_topic_partition_currentOffset_position{topic="a"} 1010
        exactly: true

  - name: a figure that a newer client adds keeps its subtask
    input: |
      flink_taskmanager_job_task_operator_KafkaProducer_delivery_errors{subtask_index="0",task_attempt_id="a0"} 3
      flink_taskmanager_job_task_operator_latency_of_lookup_latency{subtask_index="0",task_attempt_id="a0"} 4
    expect: |
      flink_taskmanager_job_task_operator_KafkaProducer_delivery_errors{subtask_index="0"} 3
      flink_taskmanager_job_task_operator_latency_of_lookup_latency{subtask_index="0"} 4
    exactly: true

# What a bookie's numbers mean, where the TYPE line does not say or is wrong.
metrics:
  # Declared as counters, but they go up and down.
  - match: bookie_journal_JOURNAL_*QUEUE_SIZE
    merge: sum

  # Declared as gauges, but they only grow.
  - match:
      - bookkeeper_server_thread_executor_completed
      - bookkeeper_server_thread_executor_tasks_*
      - replication_bookkeeper_client_thread_executor_completed
      - replication_bookkeeper_client_thread_executor_tasks_*
    merge: counter

  # 1 is writable, 0 is read-only and -1 is not registered, so the lowest is the worst.
  - match: bookie_SERVER_STATUS
    merge: min

  # A percentage of one disk.
  - match: bookie_ledger_dir_*_usage
    merge: max

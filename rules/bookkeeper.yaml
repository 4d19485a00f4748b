# BookKeeper: request, journal and disk latencies, with nothing by thread.
#
# Every operation keeps its _count and _sum, so its rate, failures and mean. Status, disk, cache,
# recovery and JVM series pass through. Bookies are never merged with each other.
rules:
  # Alerts read these two at any quantile. Under-replicated ledgers are reported as quantiles too.
  - name: bookkeeper-alerts
    keep:
      - bookkeeper_server_ADD_ENTRY_REQUEST
      - bookkeeper_server_READ_ENTRY_REQUEST
      - '*auditor_*UNDER_REPLICATED_LEDGERS*'

  # Four quantiles of seven are enough, and of a failure it is the count that matters.
  - name: bookkeeper-minor-quantiles
    drop:
      - bookie_*{quantile=~"0\\.(75|95|9999)"}
      - bookie_*{quantile!="", success="false"}
      - bookkeeper_*{quantile=~"0\\.(75|95|9999)"}
      - bookkeeper_*{quantile!="", success="false"}

  # Quantiles cannot be added up, but the slowest thread's is an upper bound for the bookie's.
  - name: bookkeeper-slowest-thread
    aggregate:
      - bookkeeper_server_ADD_ENTRY{quantile!="", thread!=""}
      - bookkeeper_server_READ_ENTRY{quantile!="", thread!=""}
      - bookkeeper_server_*_task_queued{quantile!="", thread!=""}
      - bookie_read_entry{quantile!="", thread!=""}
    without: [thread, threadPool]
    merge: max

  # Where a request waits: for a thread, for the journal, or for a disk. Each disk stays apart.
  - name: bookkeeper-latencies
    keep:
      - bookkeeper_server_ADD_ENTRY{quantile!=""}
      - bookkeeper_server_READ_ENTRY{quantile!=""}
      - bookkeeper_server_READ_ENTRY_SCHEDULING_DELAY{quantile!=""}
      - bookkeeper_server_*_task_queued{quantile!=""}
      - bookie_journal_JOURNAL_ADD_ENTRY{quantile!=""}
      - bookie_journal_JOURNAL_QUEUE_LATENCY{quantile!=""}
      - bookie_journal_JOURNAL_SYNC{quantile!=""}
      - bookie_read_entry{quantile!=""}
      - bookie_flush{quantile!=""}
      - bookie_throttled_write{quantile!=""}

  # Some ninety other operations, most of them idle, print 14 quantile lines each.
  - name: bookkeeper-other-quantiles
    drop:
      - bookie_*{quantile!=""}
      - bookkeeper_*{quantile!=""}
      - replication_auditor_*{quantile!=""}
      - replication_bookkeeper_*{quantile!=""}
      - replication_replication_worker_*{quantile!=""}
      - auditor_*{quantile!=""}
      - replication_worker_*{quantile!=""}

  # A thread's name is its pool's and two numbers. Queues and failures add up by pool.
  - name: bookkeeper-thread-pools
    aggregate:
      - bookkeeper_*_thread_executor_*
      - replication_bookkeeper_client_thread_executor_*
    without: [threadPool]
    relabel_configs:
      - {source_labels: [thread], regex: '(.+)-\d+-\d+', target_label: thread}

  # Counts and times add up across threads.
  - name: bookkeeper-threads
    aggregate:
      - bookie_*{thread!=""}
      - bookkeeper_server_*{thread!=""}
    without: [thread, threadPool]

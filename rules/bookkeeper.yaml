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

  # Where a request waits: for a thread, for the journal, or for a disk. Four quantiles of seven
  # are enough, and of a failure it is the count that matters.
  - name: bookkeeper-minor-quantiles
    drop:
      - '{__name__=~"bookkeeper_server_(ADD_ENTRY|READ_ENTRY(_SCHEDULING_DELAY)?|.+_task_queued)|bookie_(journal_JOURNAL_(ADD_ENTRY|QUEUE_LATENCY|SYNC)|read_entry|flush|throttled_write)", quantile=~"0\\.(75|95|9999)"}'
      - '{__name__=~"bookkeeper_server_(ADD_ENTRY|READ_ENTRY(_SCHEDULING_DELAY)?|.+_task_queued)|bookie_(journal_JOURNAL_(ADD_ENTRY|QUEUE_LATENCY|SYNC)|read_entry|flush|throttled_write)", quantile!="", success="false"}'

  # Some ninety other operations, most of them idle, print 14 quantile lines each.
  - name: bookkeeper-other-quantiles
    drop:
      # Requests
      - '{__name__=~"bookkeeper_server_((FORCE_LEDGER|GET_BOOKIE_INFO|GET_LIST_OF_ENTRIES_OF_LEDGER|(READ|WRITE)_LAC)(_REQUEST)?|CHANNEL_WRITE|WRITE_THREAD_QUEUED_LATENCY|.+_task_execution)", quantile!=""}'
      - '{__name__=~"bookkeeper_server_((ADD|READ)_ENTRY_BLOCKED_WAIT|READ_ENTRY_(FENCE|LONG_POLL)_(READ|REQUEST|WAIT|PRE_WAIT))", quantile!=""}'
      # The journal and the ledger storage
      - '{__name__=~"bookie_(BOOKIE_((RECOVERY_)?ADD_ENTRY|READ_ENTRY|GET_LIST_OF_ENTRIES_OF_LEDGER)(_BYTES)?|THREAD_RUNTIME)", quantile!=""}'
      - '{__name__=~"bookie_journal_JOURNAL_((CREATION|FLUSH|PROCESS_TIME)_LATENCY|FORCE_LEDGER|FORCE_WRITE_(BATCH_BYTES|BATCH_ENTRIES|ENQUEUE|GROUPING_(TOTAL|COUNT)))", quantile!=""}'
      - '{__name__=~"bookie_(add_entry|flush_(entrylog|ledger_index|locations_index|size)|lookup_entry_location|readahead_batch_(count|size))", quantile!=""}'
      # Calls to ZooKeeper
      - '{__name__=~"(bookie|bookkeeper|replication)_(.+_)?zk_(create(_client)?|delete|exists|[gs]et_(acl|data)|get_children|multi|sync)", quantile!=""}'
      # Auto-recovery, and its own client
      - '{__name__=~"(replication_)?auditor_((AUDIT_BOOKIES|BOOKIE_TO_LEDGERS_MAP_CREATION|CHECK_ALL_LEDGERS|(PLACEMENT_POLICY|REPLICAS)_CHECK)_TIME|NUM_(BOOKIES|FRAGMENTS)_PER_LEDGER|URL_PUBLISH_TIME_FOR_LOST_BOOKIE)", quantile!=""}'
      - '{__name__=~"(replication_)?(auditor|replication_worker)_(NUM_BYTES_(READ|WRITTEN)|(READ|WRITE)_DATA_LATENCY|rereplicate)", quantile!=""}'
      - '{__name__=~"(replication_)?(bookkeeper_client_)+(ADD_ENTRY|READ_ENTRY|(READ|WRITE)_LAC|FORCE|BOOKIES_(JOINED|LEFT)|LEDGER_(CREATE|DELETE|OPEN|RECOVER(_ADD_ENTRIES|_READ_ENTRIES)?)|CLIENT_CHANNEL_WRITE_WAIT)", quantile!=""}'
      - '{__name__=~"(replication_)?(bookkeeper_client_)+(READ_LAST_CONFIRMED_AND_ENTRY(_RESPONSE)?|READ_REQUESTS_REORDERED|WRITE_DELAYED_DUE_TO_NOT_ENOUGH_FAULT_DOMAINS_LATENCY|bookie_watcher_(NEW_ENSEMBLE|REPLACE_BOOKIE)_TIME|.+_task_(queued|execution))", quantile!=""}'

  # Quantiles cannot be added up, but the slowest thread's is an upper bound for the bookie's. The
  # merged _sum and _count gain `rollup`, and a summary's series must all have the same labels.
  - name: bookkeeper-slowest-thread
    aggregate:
      - bookie_*{quantile!="", thread!=""}
      - bookkeeper_server_*{quantile!="", thread!=""}
    without: [thread, threadPool]
    merge: max
    relabel_configs:
      - {target_label: rollup, replacement: 'true'}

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

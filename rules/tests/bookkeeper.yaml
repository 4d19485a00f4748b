rule_files: [bookkeeper]
tests:
  - name: threads merge into the slowest quantile and the total count
    input: |
      # TYPE bookkeeper_server_ADD_ENTRY summary
      bookkeeper_server_ADD_ENTRY{success="true",quantile="0.99", threadPool="BookieJournal",thread="0"} 17
      bookkeeper_server_ADD_ENTRY{success="true",quantile="0.99", threadPool="BookieJournal",thread="1"} 2
      bookkeeper_server_ADD_ENTRY{success="true",quantile="0.99", threadPool="BookieJournal",thread="2"} NaN
      bookkeeper_server_ADD_ENTRY{success="true",quantile="1.0", threadPool="BookieJournal",thread="0"} 20
      bookkeeper_server_ADD_ENTRY{success="true",quantile="1.0", threadPool="BookieJournal",thread="2"} -Infinity
      bookkeeper_server_ADD_ENTRY{success="true",quantile="0.75", threadPool="BookieJournal",thread="0"} 9
      bookkeeper_server_ADD_ENTRY{success="false",quantile="0.99", threadPool="BookieJournal",thread="0"} 1
      bookkeeper_server_ADD_ENTRY_count{success="false", threadPool="BookieJournal",thread="0"} 1
      bookkeeper_server_ADD_ENTRY_count{success="false", threadPool="BookieJournal",thread="1"} 2
    expect: |
      bookkeeper_server_ADD_ENTRY{success="true",quantile="0.99",rollup="true"} 17
      bookkeeper_server_ADD_ENTRY{success="true",quantile="1.0",rollup="true"} 20
      bookkeeper_server_ADD_ENTRY_count{success="false",rollup="true"} 3
    exactly: true

  - name: queues add up by pool
    input: |
      bookkeeper_server_thread_executor_queue{thread="BookieReadThreadPool-OrderedExecutor-0-0"} 1
      bookkeeper_server_thread_executor_queue{thread="BookieReadThreadPool-OrderedExecutor-1-0"} 2
      bookkeeper_server_thread_executor_queue{thread="BookieHighPriorityThread-OrderedExecutor-0-0"} 4
    expect: |
      bookkeeper_server_thread_executor_queue{thread="BookieReadThreadPool-OrderedExecutor"} 3
      bookkeeper_server_thread_executor_queue{thread="BookieHighPriorityThread-OrderedExecutor"} 4
    exactly: true

  - name: what alerts read stays as it is
    input: |
      bookkeeper_server_ADD_ENTRY_REQUEST{success="false",quantile="0.75"} 2000
      replication_auditor_NUM_UNDER_REPLICATED_LEDGERS{success="true",quantile="1.0"} 12
      bookie_journal_JOURNAL_SYNC{success="true",quantile="0.99", journalIndex="1"} 80
      bookie_SERVER_STATUS 0
      bookie_bookie_zk_get_acl{success="true",quantile="0.99"} NaN
    expect: |
      bookkeeper_server_ADD_ENTRY_REQUEST{success="false",quantile="0.75"} 2000
      replication_auditor_NUM_UNDER_REPLICATED_LEDGERS{success="true",quantile="1.0"} 12
      bookie_journal_JOURNAL_SYNC{success="true",quantile="0.99",journalIndex="1"} 80
      bookie_SERVER_STATUS 0
    exactly: true

  - name: a summary that the pack does not know keeps its quantiles
    input: &unknown |
      bookie_replication_lag{success="true",quantile="0.75"} 30
    expect: *unknown

# promtool test rules examples/monitoring/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: the exporter stays down, after a restart that fired nothing
    interval: 1m
    input_series:
      - {series: 'up{job="promprune"}', values: 1 0 0 1x6 0x10}
    alert_rule_test:
      - {alertname: PrompruneDown, eval_time: 14m, exp_alerts: []}
      - alertname: PrompruneDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: promprune}
            exp_annotations:
              summary: promprune cannot be scraped. Unless a replica is up, alerts on the brokers behind it cannot fire.

  - name: the exporter leaves discovery
    interval: 1m
    input_series:
      - {series: 'up{job="promprune"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: PrompruneDown, eval_time: 9m, exp_alerts: []}
      - alertname: PrompruneDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: promprune}
            exp_annotations:
              summary: promprune cannot be scraped. Unless a replica is up, alerts on the brokers behind it cannot fire.

  - name: some scrapes fail, and then all
    interval: 1m
    input_series:
      - {series: 'promprune_job_scrapes_total{job_name="pulsar", outcome="failure"}', values: 0+1x30}
      - {series: 'promprune_job_scrapes_total{job_name="pulsar", outcome="partial"}', values: 0+1x10 10x19}
    alert_rule_test:
      - {alertname: PrompruneJobFailing, eval_time: 12m, exp_alerts: []}
      - alertname: PrompruneJobFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job_name: pulsar}
            exp_annotations:
              summary: No target of job pulsar can be read. The status page says why.

  - name: a broker restarts, and later stays down
    interval: 1m
    input_series:
      - {series: 'promprune_fetch_success{job_name="pulsar", target="broker-1:8080"}', values: 1 0 0 0 1x5 0x10}
    alert_rule_test:
      - {alertname: PrompruneTargetDown, eval_time: 3m, exp_alerts: []}
      - alertname: PrompruneTargetDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: pulsar, target: "broker-1:8080"}
            exp_annotations:
              summary: broker-1:8080 cannot be read, so the totals of job pulsar lack its share.

  - name: a broker comes back at another address, and later another leaves for good
    interval: 1m
    input_series:
      - {series: 'promprune_target_up{job="broker", instance="10.0.0.1:8080"}', values: 1x5 stale}
      - {series: 'promprune_target_up{job="broker", instance="10.0.0.3:8080"}', values: _x9 1x60}
      - {series: 'promprune_target_up{job="broker", instance="10.0.0.2:8080"}', values: 1x30 stale}
    alert_rule_test:
      - {alertname: PrompruneTargetLeftDiscovery, eval_time: 29m, exp_alerts: []}
      - alertname: PrompruneTargetLeftDiscovery
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: broker}
            exp_annotations:
              summary: Job broker has fewer targets than it had, so its totals may lack a broker.

  - name: the lease changes hands, and later nobody can take it
    interval: 1m
    input_series:
      - {series: 'promprune_replica_holder{job="promprune", instance="a:9779", pod="a"}', values: 1 1 0x15}
      - {series: 'promprune_replica_holder{job="promprune", instance="b:9779", pod="b"}', values: 0 0 0 1x5 0x8}
    alert_rule_test:
      - {alertname: PrompruneNoLeaseHolder, eval_time: 5m, exp_alerts: []}
      - alertname: PrompruneNoLeaseHolder
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: promprune}
            exp_annotations:
              summary: No replica holds the lease, so merged counters are not served. Check the API server and the RBAC.

  - name: discovery fails once, and later all the time
    interval: 1m
    input_series:
      - {series: 'promprune_job_discovery_failures_total{job_name="pulsar"}', values: 0 1x18 2+1x20}
    alert_rule_test:
      - {alertname: PrompruneDiscoveryFailing, eval_time: 15m, exp_alerts: []}
      - alertname: PrompruneDiscoveryFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: pulsar}
            exp_annotations:
              summary: Job pulsar is using an old list of targets.

  - name: a bad rule file is not put right
    interval: 1m
    input_series:
      - {series: 'promprune_config_last_reload_successful', values: 1 0x10}
    alert_rule_test:
      - {alertname: PrompruneReloadFailed, eval_time: 3m, exp_alerts: []}
      - alertname: PrompruneReloadFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The config or a rule file is invalid. The old rules are serving, and a restart would fail.

  - name: two rules begin to write one series
    interval: 1m
    input_series:
      - {series: 'promprune_job_conflicting_series{job_name="pulsar"}', values: 0x20 3x20}
    alert_rule_test:
      - {alertname: PrompruneRulesConflict, eval_time: 20m, exp_alerts: []}
      - alertname: PrompruneRulesConflict
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: pulsar}
            exp_annotations:
              summary: Two rules of job pulsar write the same series, and the later one loses.

  - name: a topic gets a quote in its name
    interval: 1m
    input_series:
      - {series: 'promprune_fetch_invalid_lines{job_name="pulsar", target="broker-1:8080"}', values: 0x35 14x35}
    alert_rule_test:
      - {alertname: PrompruneInvalidLines, eval_time: 35m, exp_alerts: []}
      - alertname: PrompruneInvalidLines
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: pulsar, target: "broker-1:8080"}
            exp_annotations:
              summary: broker-1:8080 prints lines that cannot be read. Totals lack them.

  - name: a job grows towards its limit
    interval: 1m
    input_series:
      - {series: 'promprune_job_tracked_series{job_name="pulsar"}', values: 700x20 900x20}
      - {series: 'promprune_job_tracked_series_limit{job_name="pulsar"}', values: 1000x41}
    alert_rule_test:
      - {alertname: PrompruneNearSeriesLimit, eval_time: 20m, exp_alerts: []}
      - alertname: PrompruneNearSeriesLimit
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: pulsar}
            exp_annotations:
              summary: Job pulsar is at 90% of limits.series. Past it, scrapes fail.

  - name: the process grows towards its memory limit
    interval: 1m
    input_series:
      - {series: 'promprune_memory_charged_bytes{use="a"}', values: 600x20 800x20}
      - {series: 'promprune_memory_charged_bytes{use="b"}', values: 100x41}
      - {series: 'promprune_memory_chargeable_bytes', values: 1000x41}
    alert_rule_test:
      - {alertname: PrompruneNearMemoryLimit, eval_time: 20m, exp_alerts: []}
      - alertname: PrompruneNearMemoryLimit
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: promprune uses 90% of what memory_limit allows. Past it, scrapes fail.

  - name: the disk of a history is full for a moment, and later for good
    interval: 1m
    input_series:
      - {series: 'promprune_history_failing{job_name="pulsar"}', values: 0 1 0x10 1x20}
    alert_rule_test:
      - {alertname: PrompruneHistoryFailing, eval_time: 15m, exp_alerts: []}
      - alertname: PrompruneHistoryFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: pulsar}
            exp_annotations:
              summary: The history of job pulsar has a fault on its disk or in its bucket. The status page says which.

  - name: a bucket is down for five minutes, and later for good
    interval: 1m
    input_series:
      - {series: 'promprune_history_upload_backlog_seconds{job_name="pulsar"}', values: 0+60x5 1x9 0+60x20}
    alert_rule_test:
      - {alertname: PrompruneHistoryUploadBacklog, eval_time: 5m, exp_alerts: []}
      - {alertname: PrompruneHistoryUploadBacklog, eval_time: 15m, exp_alerts: []}
      - alertname: PrompruneHistoryUploadBacklog
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: pulsar}
            exp_annotations:
              summary: Rounds of job pulsar from 15m 0s ago are not in the bucket yet, and would be lost with the local disk.

  - name: history leaves out a short flood, and later one that lasts
    interval: 1m
    input_series:
      - {series: 'promprune_history_left_out{job_name="pulsar"}', values: 0 3 0x10 2x20}
    alert_rule_test:
      - {alertname: PrompruneHistoryLeavesOutMetrics, eval_time: 15m, exp_alerts: []}
      - alertname: PrompruneHistoryLeavesOutMetrics
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: pulsar}
            exp_annotations:
              summary: The history of job pulsar lacks some metrics. The status page names them.

  - name: history grows too fast for a moment, and later for good
    interval: 1m
    input_series:
      - {series: 'promprune_history_retention_seconds{job_name="pulsar"}', values: 345600x40}
      - {series: 'promprune_history_expected_span_seconds{job_name="pulsar"}', values: 345600 300000 345600x17 104400x20}
    alert_rule_test:
      - {alertname: PrompruneHistoryRetentionWillNotFit, eval_time: 19m, exp_alerts: []}
      - alertname: PrompruneHistoryRetentionWillNotFit
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: pulsar}
            exp_annotations:
              summary: The history of job pulsar has room for only 1d 5h 0m 0s. The status page says what it needs.

  - name: the store has affected rules for a moment and later for good, and both replicas see it
    interval: 1m
    input_series:
      - {series: 'promprune_affected_rules{instance="a", pod="a"}', values: 0 1x4 0x14 3x20}
      - {series: 'promprune_affected_rules{instance="b", pod="b"}', values: 0 1x4 0x14 3x20}
    alert_rule_test:
      - {alertname: PrompruneAffectsStoreRules, eval_time: 18m, exp_alerts: []}
      - {alertname: PrompruneAffectsStoreRules, eval_time: 30m, exp_alerts: []}
      - alertname: PrompruneAffectsStoreRules
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Pruning affects 3 of the rules that the store evaluates itself, so they may never fire. The status page lists them. Move them to an evaluator that queries promprune.

  - name: a flood comes and goes, in a job that has become too large
    interval: 1m
    input_series:
      - series: 'promprune_budget_folded_series{job="pulsar", reason="flood", metric="pulsar_*", label="subscription", within="topic=\"a\""}'
        values: _x4 900x5 0x60
      - {series: 'promprune_budget_folded_series{job="pulsar", reason="size", metric="pulsar_*", label="topic"}', values: 50x90}
    alert_rule_test:
      - alertname: PrompruneFlood
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: pulsar, reason: flood, metric: pulsar_*, label: subscription, within: 'topic="a"'}
            exp_annotations:
              summary: Job pulsar has a flood of subscription in pulsar_* topic="a"
      - {alertname: PrompruneFlood, eval_time: 15m, exp_alerts: []}
      - alertname: PrompruneOverBudget
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: info, job: pulsar}
            exp_annotations:
              summary: Job pulsar is over its budget, so its largest metrics are folded.
      - {alertname: PrompruneOverBudget, eval_time: 70m, exp_alerts: []}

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
              summary: promprune cannot be scraped, so alerts on the brokers behind it cannot fire.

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
              summary: promprune cannot be scraped, so alerts on the brokers behind it cannot fire.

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

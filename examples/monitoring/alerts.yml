# Alerts on promprune itself. They expect /-/metrics to be scraped as job="promprune", from each replica.
groups:
  - name: promprune
    rules:
      - alert: PrompruneDown
        expr: up{job="promprune"} == 0 or absent(up{job="promprune"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: promprune cannot be scraped. Unless a replica is up, alerts on the brokers behind it cannot fire.

      - alert: PrompruneJobFailing
        expr: |
          sum without (outcome) (rate(promprune_job_scrapes_total{outcome="failure"}[5m])) > 0
          unless sum without (outcome) (rate(promprune_job_scrapes_total{outcome!="failure"}[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No target of job {{ $labels.job_name }} can be read. The status page says why.

      # The job still answers 200, so Prometheus's own `up` does not show this.
      - alert: PrompruneTargetDown
        expr: promprune_fetch_success == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} cannot be read, so the totals of job {{ $labels.job_name }} lack its share."

      # A broker that is no longer discovered is not down: it is just missing from every total. This
      # counts targets, because a replaced pod has a new address. After a planned scale-down, silence it.
      - alert: PrompruneTargetLeftDiscovery
        expr: count by (job) (promprune_target_up) < max_over_time(count by (job) (promprune_target_up)[2h:1m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job }} has fewer targets than it had, so its totals may lack a broker.

      - alert: PrompruneNoLeaseHolder
        expr: max without (instance, pod) (promprune_replica_holder) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the lease, so merged counters are not served. Check the API server and the RBAC.

      - alert: PrompruneDiscoveryFailing
        expr: rate(promprune_job_discovery_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job_name }} is using an old list of targets.

      - alert: PrompruneReloadFailed
        expr: promprune_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config or a rule file is invalid. The old rules are serving, and a restart would fail.

      - alert: PrompruneRulesConflict
        expr: promprune_job_conflicting_series > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Two rules of job {{ $labels.job_name }} write the same series, and the later one loses.

      # These two are served with the job. Sums are still whole, and the query API has the single series.
      - alert: PrompruneFlood
        expr: promprune_budget_folded_series{reason="flood"} > 0
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job }} has a flood of {{ $labels.label }} in {{ $labels.metric }} {{ $labels.within }}"

      # A job may be over its budget on purpose, so this tells only of a change.
      - alert: PrompruneOverBudget
        expr: |
          sum by (job) (promprune_budget_folded_series{reason="size"})
          unless sum by (job) (last_over_time(promprune_budget_folded_series{reason="size"}[1h] offset 1h))
        labels: {severity: info}
        annotations:
          summary: Job {{ $labels.job }} is over its budget, so its largest metrics are folded.

      - alert: PrompruneInvalidLines
        expr: promprune_fetch_invalid_lines > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} prints lines that cannot be read. Totals lack them."

      - alert: PrompruneNearSeriesLimit
        expr: promprune_job_tracked_series / promprune_job_tracked_series_limit > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job_name }} is at {{ $value | humanizePercentage }} of limits.series. Past it, scrapes fail.

      - alert: PrompruneNearMemoryLimit
        expr: sum without (use) (promprune_memory_charged_bytes) / promprune_memory_chargeable_bytes > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: promprune uses {{ $value | humanizePercentage }} of what memory_limit allows. Past it, scrapes fail.

      - alert: PrompruneHistoryFailing
        expr: promprune_history_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The history of job {{ $labels.job_name }} has a fault on its disk or in its bucket. The status page says which.

      - alert: PrompruneHistoryUploadBacklog
        expr: promprune_history_upload_backlog_seconds > 120
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Rounds of job {{ $labels.job_name }} from {{ $value | humanizeDuration }} ago are not in the bucket yet, and would be lost with the local disk.

      - alert: PrompruneHistoryLeavesOutMetrics
        expr: promprune_history_left_out > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The history of job {{ $labels.job_name }} lacks some metrics. The status page names them.

      - alert: PrompruneHistoryRetentionWillNotFit
        expr: promprune_history_expected_span_seconds < promprune_history_retention_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The history of job {{ $labels.job_name }} has room for only {{ $value | humanizeDuration }}. The status page says what it needs.

      - alert: PrompruneAffectsStoreRules
        expr: max without (instance, pod) (promprune_affected_rules) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pruning affects {{ $value }} of the rules that the store evaluates itself, so they may never fire. The status page lists them. Move them to an evaluator that queries promprune.

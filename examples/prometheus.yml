# Prometheus for examples/promprune.yaml, or for `promprune demo`.
global:
  scrape_interval: 60s
  scrape_timeout: 55s

rule_files:
  - monitoring/alerts.yml

scrape_configs:
  - job_name: pulsar
    # Keeps the `instance` that tells each broker's own series apart.
    honor_labels: true
    static_configs:
      - targets: [127.0.0.1:9779]

  - job_name: promprune
    metrics_path: /-/metrics
    static_configs:
      - targets: [127.0.0.1:9779]

global:
  scrape_interval: 15s

rule_files:
  - ../monitoring/alerts.yml

scrape_configs:
  - job_name: pulsar
    honor_labels: true
    static_configs:
      - targets: [promprune:9779]

  - job_name: promprune
    metrics_path: /-/metrics
    static_configs:
      - targets: [promprune:9779]

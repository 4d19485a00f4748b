# promprune serve --config examples/promprune.yaml
listen: 127.0.0.1:9779

jobs:
  # Served at /metrics/pulsar, and as the first job also at /metrics.
  - name: pulsar
    targets:
      - http://localhost:8080/metrics
    # Your rules come first, because rules apply in order. Paths are relative to this file.
    rules: [./my-rules.yaml, pulsar]
    timeout: 50s

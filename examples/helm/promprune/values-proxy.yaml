# The proxy way: Prometheus keeps its own discovery, and gains one line in the brokers' scrape config:
#   proxy_url: http://RELEASE-promprune.NAMESPACE.svc:9779
jobs:
  - name: pulsar
    # Kubernetes discovery names brokers by pod address. Narrow this to your pod network.
    allow: ["10.0.0.0/8:8080"]
    rules: [pulsar]
    timeout: 55s

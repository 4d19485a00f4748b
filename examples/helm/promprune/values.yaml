# There is no `replicas`: each replica would count from its own start, so two behind one Service would
# make rate() spike. For high availability, install the chart twice.

image:
  # Build the repository's Dockerfile, push it, and name your registry here.
  repository: promprune
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The `jobs` of promprune's config file. A change is picked up without a restart.
# This one is the central way; values-proxy.yaml has the proxy way.
jobs:
  - name: pulsar
    dns_sd_configs:
      # The brokers' headless Service.
      - names: [pulsar-broker.pulsar.svc.cluster.local]
        type: A
        port: 8080
        refresh_interval: 15s
    rules: [pulsar]
    timeout: 55s

# The `web` of the config file: TLS and passwords for promprune's own port.
web: {}

# Rule files by name, as YAML or as text (--set-file). A job names one as ./NAME.
ruleFiles: {}
#  mine.yaml:
#    rules:
#      - drop: jvm_buffer_pool_*

# Secrets to mount, each at /etc/promprune-secrets/NAME: tokens, passwords, certificates.
secrets: []

log:
  level: info
  format: json

service:
  port: 9779
  annotations: {}

# For the Prometheus Operator: scrapes each job that has targets of its own, and /-/metrics.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 60s
  scrapeTimeout: 60s
  # Added to each endpoint: tlsConfig or basicAuth, if `web` asks for them.
  endpoint: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

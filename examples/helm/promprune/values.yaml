# The replicas elect one scraper through a Lease, and a scrape of any gives that one's response.
replicas: 2

image:
  # Build the repository's Dockerfile, push it, and name your registry here.
  repository: promprune
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The job for the brokers of the Apache Pulsar chart. It takes any key of a job in promprune's config
# file, as in: --set 'brokers.rules={pulsar-top}' --set brokers.history.retention=6h
brokers:
  # Pulsar's dashboards select job="broker".
  name: broker
  kubernetes_sd_configs:
    - role: pod
      # For brokers in another namespace, write `names: [NAMESPACE]`. The chart's RBAC follows.
      namespaces: {own_namespace: true}
      selectors: [{role: pod, label: "app=pulsar,component=broker"}]
  relabel_configs:
    - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: http, action: keep}
    - {source_labels: [__meta_kubernetes_pod_phase], regex: Failed|Succeeded, action: drop}
    - {source_labels: [__meta_kubernetes_namespace], target_label: kubernetes_namespace}
    - {source_labels: [__meta_kubernetes_pod_name], target_label: kubernetes_pod_name}
    - {source_labels: [__meta_kubernetes_pod_label_cluster], target_label: cluster}
  # A series' own `cluster` wins over the pod's.
  honor_labels: true
  rules: [pulsar]
  # The most series to serve. What does not fit is folded into __other__.
  # budget: 300k
  timeout: 55s

# The `jobs` of promprune's config file. If there are any, they take the place of `brokers`.
# A change is picked up without a restart. values-proxy.yaml has an example.
jobs: []

# The store that scrapes promprune, for the query API: the `prometheus` of the config file.
# It also takes basic_auth, authorization and tls_config, whose files come from `secrets`.
prometheus:
  # The URL that Grafana's data source has had so far.
  url: ""

# Keeps every job's `history` in an S3 bucket. The pods then need no volumes.
objectStore:
  # s3://BUCKET/PREFIX. A job's own `history.object_store` comes first.
  url: ""
  # The server's URL, unless it is Amazon's.
  endpoint: ""
  region: ""
  # A Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and any other AWS_* variable.
  # Leave it empty if the service account has a role.
  secret: ""

serviceAccount:
  # For a role on EKS: {eks.amazonaws.com/role-arn: ARN}
  annotations: {}

# If a job has `history` and no bucket, the pods become a StatefulSet, each with a volume of its own.
# With a bucket they do so only if `size` is set, or if they have volumes already.
historyVolume:
  # The default is, for each job, 2Gi for each hour of `retention` and at least 12Gi, or a quarter more
  # than its `max_size`. An upgrade keeps the size: docs/deployment.md says how to grow a volume.
  size: ""
  # The default is the cluster's default class.
  storageClassName: ""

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

rbac:
  # Roles for the Lease, and for what the jobs' kubernetes_sd_configs watch.
  create: true

# Scrapes each job that has targets of its own through the Service, and /-/metrics of each replica.
serviceMonitor:
  enabled: false
  # ServiceMonitor for the Prometheus Operator, or VMServiceScrape for the VictoriaMetrics operator,
  # which the Apache Pulsar chart installs by default.
  kind: ServiceMonitor
  labels: {}
  interval: 60s
  scrapeTimeout: 60s
  # For VMServiceScrape only. Without it, VictoriaMetrics refuses a whole response of more than 16 MiB.
  maxScrapeSize: 1GiB
  # Added to each endpoint: tlsConfig or basicAuth, if `web` asks for them.
  endpoint: {}

# promprune stays within the memory limit. docs/performance.md says how much it needs.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

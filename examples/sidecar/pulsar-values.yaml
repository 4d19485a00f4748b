# Values for the Apache Pulsar Helm chart (written for 4.7.0) that put a promprune in each broker's pod:
#   helm upgrade pulsar apache/pulsar --values your-values.yaml --values examples/sidecar/pulsar-values.yaml
broker:
  # The chart has no list of extra broker containers. An init container that always restarts is
  # Kubernetes' own form of sidecar, and needs Kubernetes 1.29 or later.
  initContainers:
    - name: promprune
      image: promprune:0.3.0 # push it to your registry, and name that here
      restartPolicy: Always
      args: [serve, --target, "http://127.0.0.1:8080/metrics", --rules, pulsar, --timeout, 55s]
      ports:
        - {name: promprune, containerPort: 9779}
      # No probes: while this container is not running, Kubernetes takes the broker out of service.
      resources:
        requests: {cpu: 50m, memory: 128Mi}
        limits: {memory: 512Mi}
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}

  # The chart's own monitor would go on storing every raw series. Without it, the chart annotates the
  # pods with prometheus.io/scrape for port 8080: if you discover by that annotation, leave them out.
  podMonitor:
    enabled: false

# The chart renders this text as a template. Like its own monitors, this one is for the VictoriaMetrics
# operator, which the chart installs by default, or else for the Prometheus Operator.
extraDeploy:
  - |
    {{- $victoria := index .Values "victoria-metrics-k8s-stack" "enabled" }}
    {{- $relabelings := ternary "relabelConfigs" "relabelings" $victoria }}
    apiVersion: {{ ternary "operator.victoriametrics.com/v1beta1" "monitoring.coreos.com/v1" $victoria }}
    kind: {{ ternary "VMPodScrape" "PodMonitor" $victoria }}
    metadata:
      name: {{ .Release.Name }}-broker-promprune
      namespace: {{ .Values.namespace | default .Release.Namespace }}
    spec:
      selector:
        matchLabels: {release: {{ .Release.Name | quote }}, component: {{ .Values.broker.component }}}
      podMetricsEndpoints:
        - port: promprune
          interval: 60s
          scrapeTimeout: 60s
          {{- if $victoria }}
          # Without it, VictoriaMetrics refuses a whole response of more than 16 MiB.
          max_scrape_size: 1GiB
          {{- end }}
          # Pulsar's `namespace` must win over Kubernetes'.
          honorLabels: true
          # The labels that Pulsar's dashboards select on.
          {{ $relabelings }}:
            - {targetLabel: job, replacement: broker}
            - {targetLabel: cluster, sourceLabels: [__meta_kubernetes_pod_label_cluster]}
            - {targetLabel: kubernetes_pod_name, sourceLabels: [__meta_kubernetes_pod_name]}
            - {targetLabel: kubernetes_namespace, sourceLabels: [__meta_kubernetes_namespace]}
        - port: promprune
          path: /-/metrics
          {{ $relabelings }}:
            - {targetLabel: job, replacement: promprune}

# Values for the Apache Pulsar Helm chart (written for 4.7.0) that put a promprune in each broker's pod:
#   helm upgrade pulsar apache/pulsar --values your-values.yaml --values examples/sidecar/pulsar-values.yaml
broker:
  # The chart has no list of extra broker containers. An init container that always restarts is
  # Kubernetes' own form of sidecar, and needs Kubernetes 1.29 or later.
  initContainers:
    - name: promprune
      image: promprune:0.1.0 # push it to your registry, and name that here
      restartPolicy: Always
      args: [serve, --target, "http://127.0.0.1:8080/metrics", --rules, pulsar, --timeout, 55s]
      ports:
        - {name: promprune, containerPort: 9779}
      # No readiness probe: trouble with metrics must never take a broker out of service.
      livenessProbe:
        httpGet: {path: /-/healthy, port: promprune}
        timeoutSeconds: 5
      resources:
        requests: {cpu: 50m, memory: 128Mi}
        limits: {memory: 512Mi}
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}

  # The chart's own monitor would go on storing every raw series.
  podMonitor:
    enabled: false

# For the Prometheus Operator. The VictoriaMetrics operator converts it if the PodMonitor CRD is installed.
extraDeploy:
  - apiVersion: monitoring.coreos.com/v1
    kind: PodMonitor
    metadata:
      name: pulsar-broker-promprune
    spec:
      selector:
        matchLabels: {app: pulsar, component: broker}
      podMetricsEndpoints:
        - port: promprune
          interval: 60s
          scrapeTimeout: 60s
          # Pulsar's `namespace` must win over Kubernetes'.
          honorLabels: true
          # The labels that Pulsar dashboards select on.
          relabelings:
            - {targetLabel: job, replacement: broker}
            - {targetLabel: kubernetes_pod_name, sourceLabels: [__meta_kubernetes_pod_name]}
            - {targetLabel: kubernetes_namespace, sourceLabels: [__meta_kubernetes_namespace]}
        - port: promprune
          path: /-/metrics
          relabelings:
            - {targetLabel: job, replacement: promprune}

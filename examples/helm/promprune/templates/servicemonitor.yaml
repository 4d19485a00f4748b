{{- if .Values.serviceMonitor.enabled }}
{{- $monitor := .Values.serviceMonitor }}
{{- $groups := dict "ServiceMonitor" "monitoring.coreos.com/v1" "VMServiceScrape" "operator.victoriametrics.com/v1beta1" }}
{{- $group := required "serviceMonitor.kind must be ServiceMonitor or VMServiceScrape" (get $groups $monitor.kind) }}
{{- $victoria := eq $monitor.kind "VMServiceScrape" }}
{{- $host := include "promprune.host" . }}
{{- $common := dict "port" "http" "scheme" (include "promprune.scheme" .) "interval" $monitor.interval "scrapeTimeout" $monitor.scrapeTimeout }}
{{- /* `helm upgrade --reuse-values` from an older chart has no maxScrapeSize. */}}
{{- if $victoria }}{{ $_ := set $common "max_scrape_size" ($monitor.maxScrapeSize | default "1GiB" | toString) }}{{ end }}
{{- $common = merge (deepCopy $monitor.endpoint) $common | toYaml }}
{{- $relabelings := ternary "relabelConfigs" "relabelings" $victoria }}
{{- $jobs := list }}
{{- range include "promprune.jobs" . | fromJsonArray }}
{{- if include "promprune.hasTargets" . }}{{ $jobs = append $jobs .name }}{{ end }}
{{- end }}
# Each replica's own metrics.
apiVersion: {{ $group }}
kind: {{ $monitor.kind }}
metadata:
  {{- include "promprune.metadata" . | nindent 2 }}
    {{- with $monitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "promprune.exporter" . | nindent 6 }}
  endpoints:
    - path: /-/metrics
      {{- $common | nindent 6 }}
      {{ $relabelings }}:
        - {targetLabel: job, replacement: promprune}
{{- if $jobs }}
---
# The jobs. Every replica gives the same response, so each job is one target: the Service.
apiVersion: {{ $group }}
kind: {{ $monitor.kind }}
metadata:
  name: {{ include "promprune.name" . }}-jobs
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "promprune.labels" . | nindent 4 }}
    {{- with $monitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- if $victoria }}
  discoveryRole: service
  {{- end }}
  selector:
    matchLabels:
      {{- include "promprune.exporter" . | nindent 6 }}
  endpoints:
    {{- range $jobs }}
    - path: {{ printf "/metrics/%s" . | quote }}
      {{- $common | nindent 6 }}
      # Keeps each broker's `instance`, and Pulsar's `namespace`.
      honorLabels: true
      {{ $relabelings }}:
        - {targetLabel: job, replacement: {{ . | quote }}}
        # With nothing of a pod left, the replicas are one target, and series outlive a pod.
        - {targetLabel: __address__, replacement: {{ $host | quote }}}
        - {targetLabel: instance, replacement: {{ $host | quote }}}
        - {action: labeldrop, regex: pod|container|endpoint|service|namespace|node}
    {{- end }}
{{- end }}
{{- end }}

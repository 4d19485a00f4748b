{{- if .Values.serviceMonitor.enabled }}
{{- $paths := list (list "promprune" "/-/metrics") }}
{{- range .Values.jobs }}
{{- if include "promprune.hasTargets" . }}
{{- $paths = append $paths (list .name (printf "/metrics/%s" .name)) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "promprune.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "promprune.selector" . | nindent 6 }}
  endpoints:
    {{- range $paths }}
    - port: http
      path: {{ last . | quote }}
      scheme: {{ include "promprune.scheme" $ }}
      interval: {{ $.Values.serviceMonitor.interval }}
      scrapeTimeout: {{ $.Values.serviceMonitor.scrapeTimeout }}
      # Keeps each broker's `instance`, and Pulsar's `namespace`.
      honorLabels: true
      relabelings:
        - {targetLabel: job, replacement: {{ first . | quote }}}
        # With nothing of the pod in their labels, the series stay the same ones when it is replaced.
        - {targetLabel: instance, replacement: {{ include "promprune.host" $ | quote }}}
        - {action: labeldrop, regex: pod|container|endpoint|service|namespace}
      {{- with $.Values.serviceMonitor.endpoint }}{{ toYaml . | nindent 6 }}{{ end }}
    {{- end }}
{{- end }}

{{- define "promprune.name" -}}
{{- ternary .Release.Name (printf "%s-promprune" .Release.Name) (contains "promprune" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "promprune.historyService" -}}
{{ include "promprune.name" . | trunc 55 | trimSuffix "-" }}-history
{{- end -}}

{{- define "promprune.host" -}}
{{ include "promprune.name" . }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}
{{- end -}}

{{- define "promprune.scheme" -}}
{{- if .Values.web.tls_server_config }}https{{ else }}http{{ end -}}
{{- end -}}

{{- define "promprune.selector" -}}
app.kubernetes.io/name: promprune
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The pods of chart 0.1 lack this label. They share no totals, so the Service must never mix them in. */}}
{{- define "promprune.exporter" -}}
{{ include "promprune.selector" . }}
app.kubernetes.io/component: exporter
{{- end -}}

{{- define "promprune.labels" -}}
{{ include "promprune.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "promprune.metadata" -}}
name: {{ include "promprune.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "promprune.labels" . | nindent 2 }}
{{- end -}}

{{/* The jobs, as a JSON list. Each history has the chart's bucket, unless it has its own. */}}
{{- define "promprune.jobs" -}}
{{- $jobs := .Values.jobs | default (list .Values.brokers) | deepCopy -}}
{{- range $jobs -}}
{{- if and (kindIs "map" .history) ($.Values.objectStore).url -}}
{{- $_ := set .history "object_store" (.history.object_store | default ($.Values.objectStore).url) -}}
{{- end -}}
{{- end -}}
{{ toJson $jobs }}
{{- end -}}

{{/* Not empty if any job records a history. */}}
{{- define "promprune.hasHistory" -}}
{{- range include "promprune.jobs" . | fromJsonArray }}{{ if kindIs "map" .history }}true{{ end }}{{ end -}}
{{- end -}}

{{/* Not empty for a job that can be scraped without naming a target. */}}
{{- define "promprune.hasTargets" -}}
{{- if or .targets .static_configs .dns_sd_configs .file_sd_configs .http_sd_configs .kubernetes_sd_configs }}true{{ end -}}
{{- end -}}

{{/* Takes the values and a path. The kubelet has no client certificate, so where one may be asked for it only connects. */}}
{{- define "promprune.probe" -}}
{{- $tls := .values.web.tls_server_config -}}
{{- if and $tls (or $tls.client_ca_file (ne (default "NoClientCert" $tls.client_auth_type) "NoClientCert")) -}}
tcpSocket: {port: http}
{{- else -}}
httpGet: {port: http, path: {{ .path }}, scheme: {{ if $tls }}HTTPS{{ else }}HTTP{{ end }}}
{{- end }}
timeoutSeconds: 5
{{- end -}}

{{- if hasKey .Values "replicaCount" }}{{ fail "This chart calls that value `replicas`." }}{{ end }}
{{- if and (.Values.objectStore).url (not (include "promprune.hasHistory" .)) }}
{{- fail "objectStore.url is set, but no job has history. Add --set brokers.history.retention=30d." }}
{{- end }}
{{- $config := dict "jobs" (include "promprune.jobs" . | fromJsonArray) }}
{{- $_ := set $config "replicas" (dict "lease" (include "promprune.name" .) "port" 9780) }}
{{- if include "promprune.hasHistory" . }}{{ $_ := set $config "state_dir" "/var/lib/promprune" }}{{ end }}
{{- if (.Values.prometheus).url }}
{{- $_ := set $config "prometheus" .Values.prometheus }}
{{- else if omit (.Values.prometheus | default dict) "url" }}
{{- fail "prometheus has settings, but no URL. Add --set prometheus.url=URL." }}
{{- end }}
{{- with .Values.web }}{{ $_ := set $config "web" . }}{{ end }}
# A Secret, because a job may hold a password.
apiVersion: v1
kind: Secret
metadata:
  {{- include "promprune.metadata" . | nindent 2 }}
data:
  promprune.yaml: {{ toYaml $config | b64enc }}
  {{- range $name, $rules := .Values.ruleFiles }}
  {{- if eq $name "promprune.yaml" }}{{ fail "ruleFiles: promprune.yaml is the name of the config file" }}{{ end }}
  {{ $name | quote }}: {{ ternary $rules (toYaml $rules) (kindIs "string" $rules) | b64enc | quote }}
  {{- end }}

{{- if or (hasKey .Values "replicas") (hasKey .Values "replicaCount") }}
{{- fail "promprune runs as one replica, because two would serve different counter totals at one address. Install the chart twice instead." }}
{{- end }}
{{- $config := dict "jobs" .Values.jobs }}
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

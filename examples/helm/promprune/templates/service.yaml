apiVersion: v1
kind: Service
metadata:
  {{- include "promprune.metadata" . | nindent 2 }}
    app.kubernetes.io/component: exporter
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  selector:
    {{- include "promprune.exporter" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
{{- if include "promprune.hasVolumes" . }}
---
# The StatefulSet's own Service, which gives each replica a name.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "promprune.historyService" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "promprune.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "promprune.exporter" . | nindent 4 }}
  ports:
    - {name: http, port: 9779, targetPort: http}
{{- end }}

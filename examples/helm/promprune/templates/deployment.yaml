apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "promprune.metadata" . | nindent 2 }}
spec:
  # Two pods have different counter totals, so they must never answer at one address, even briefly.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "promprune.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "promprune.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: promprune
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --config=/etc/promprune/promprune.yaml
            - --listen=0.0.0.0:9779
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
          ports:
            - {name: http, containerPort: 9779}
          livenessProbe:
            {{- include "promprune.probe" (dict "values" .Values "path" "/-/healthy") | nindent 12 }}
          readinessProbe:
            {{- include "promprune.probe" (dict "values" .Values "path" "/-/ready") | nindent 12 }}
            periodSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder, not a subPath, so that changes arrive and are reloaded.
            - {name: config, mountPath: /etc/promprune, readOnly: true}
            {{- range $index, $name := .Values.secrets }}
            - {name: secret-{{ $index }}, mountPath: /etc/promprune-secrets/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          secret: {secretName: {{ include "promprune.name" . }}}
        {{- range $index, $name := .Values.secrets }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ $name | quote }}}
        {{- end }}

{{- $name := include "promprune.name" . }}
{{- $history := include "promprune.hasHistory" . }}
{{- $volumes := include "promprune.hasVolumes" . }}
apiVersion: apps/v1
kind: {{ if $volumes }}StatefulSet{{ else }}Deployment{{ end }}
metadata:
  {{- include "promprune.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  minReadySeconds: 10
  {{- if $volumes }}
  serviceName: {{ include "promprune.historyService" . }}
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- include "promprune.volume" . | nindent 8 }}
  {{- else }}
  # A new pod starts before an old one stops, so there is always one to take over the totals.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- end }}
  selector:
    matchLabels:
      {{- include "promprune.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "promprune.labels" . | nindent 8 }}
        app.kubernetes.io/component: exporter
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "promprune.selector" . | nindent 14 }}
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
            - --listen=:9779
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
          {{- with .Values.objectStore }}
          {{- if or .endpoint .region }}
          env:
            {{- with .endpoint }}
            - {name: AWS_ENDPOINT_URL, value: {{ quote . }}}
            {{- end }}
            {{- with .region }}
            - {name: AWS_REGION, value: {{ quote . }}}
            {{- end }}
          {{- end }}
          {{- with .secret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
          {{- end }}
          ports:
            - {name: http, containerPort: 9779}
            - {name: tcp-replicas, containerPort: 9780}
          {{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
          lifecycle:
            # Time for the Service to stop sending scrapes to this pod.
            preStop: {sleep: {seconds: 5}}
          {{- end }}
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
            {{- if $history }}
            - {name: state, mountPath: /var/lib/promprune}
            {{- end }}
            {{- range $index, $secret := .Values.secrets }}
            - {name: secret-{{ $index }}, mountPath: /etc/promprune-secrets/{{ $secret }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          secret: {secretName: {{ $name }}}
        {{- if and $history (not $volumes) }}
        - name: state
          emptyDir: {sizeLimit: {{ include "promprune.defaultVolumeSize" . }}}
        {{- end }}
        {{- range $index, $secret := .Values.secrets }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ $secret | quote }}}
        {{- end }}

{{- $name := include "promprune.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "promprune.metadata" . | nindent 2 }}
  annotations: {{- (.Values.serviceAccount).annotations | default dict | toYaml | nindent 4 }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "promprune.metadata" . | nindent 2 }}
rules:
  # Kubernetes cannot limit `create` to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "promprune.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}]

{{- /* The resources that discovery watches in each namespace. "*" is every namespace. */}}
{{- $needs := dict "pod" (list "pods") "endpoints" (list "endpoints" "services" "pods") "endpointslice" (list "endpointslices" "services" "pods") }}
{{- $watched := dict }}
{{- range include "promprune.jobs" . | fromJsonArray }}
{{- range $discovery := .kubernetes_sd_configs }}
{{- if not $discovery.kubeconfig_file }}
{{- $resources := required (printf "kubernetes_sd_configs: the role %q is not pod, endpoints or endpointslice" $discovery.role) (get $needs (lower $discovery.role)) }}
{{- $namespaces := dig "namespaces" "names" list $discovery }}
{{- if dig "namespaces" "own_namespace" false $discovery }}{{ $namespaces = append $namespaces $.Release.Namespace }}{{ end }}
{{- range $namespaces | default (list "*") }}
{{- $_ := set $watched . (concat (get $watched . | default list) $resources | uniq) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- range $namespace, $resources := $watched }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "*") }}
{{- $role := printf "%s-%s-discovery" $name $.Release.Namespace }}
{{- $metadata := dict "name" $role "labels" (include "promprune.labels" $ | fromYaml) }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $resources }}
  - {apiGroups: [{{ ternary "discovery.k8s.io" "" (eq . "endpointslices") | quote }}], resources: [{{ . }}], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}]
{{- end }}
{{- end }}

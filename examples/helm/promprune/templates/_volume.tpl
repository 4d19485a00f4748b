{{/* The bytes of a size such as 12Gi or 10 GiB. */}}
{{- define "promprune.bytes" -}}
{{- $number := regexFind "^[0-9.]+(e[0-9+]+)?" (toString .) -}}
{{- $unit := toString . | trimPrefix $number | trim | lower | trimSuffix "b" -}}
{{- $bytes := float64 $number -}}
{{- range until (get (dict "k" 1 "m" 2 "g" 3 "t" 4 "p" 5) (trunc 1 $unit) | default 0) -}}
{{- $bytes = mulf $bytes (ternary 1024 1000 (hasSuffix "i" $unit)) -}}
{{- end -}}
{{- int64 $bytes -}}
{{- end -}}

{{/* The seconds of a duration such as 1d12h. */}}
{{- define "promprune.seconds" -}}
{{- $units := dict "s" 1 "m" 60 "h" 3600 "d" 86400 "w" 604800 "y" 31536000 -}}
{{- $seconds := 0 -}}
{{- range regexFindAll "[0-9]+[a-z]+" (toString .) -1 -}}
{{- $seconds = add $seconds (mul (regexFind "[0-9]+" . | atoi) (get $units (regexFind "[a-z]+" .))) -}}
{{- end -}}
{{- $seconds -}}
{{- end -}}

{{/*
Not empty if each pod has a volume. Pods that have one keep it when they get a bucket, since their history
is not uploaded yet.
*/}}
{{- define "promprune.hasVolumes" -}}
{{- if include "promprune.hasHistory" . -}}
{{- range include "promprune.jobs" . | fromJsonArray -}}
{{- if kindIs "map" .history }}{{ if not .history.object_store }}true{{ end }}{{ end -}}
{{- end -}}
{{- if or .Values.historyVolume.size (lookup "apps/v1" "StatefulSet" .Release.Namespace (include "promprune.name" .)) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* A volume for the histories of all jobs, of which they may fill four fifths. */}}
{{- define "promprune.defaultVolumeSize" -}}
{{- $gibibytes := 0 -}}
{{- range include "promprune.jobs" . | fromJsonArray -}}
{{- if kindIs "map" .history -}}
{{- $hours := divf (include "promprune.seconds" (.history.retention | default "6h")) 3600 -}}
{{- $own := max 12 (mulf $hours 2 | ceil) -}}
{{- $limit := .history.max_size -}}
{{- if .history.object_store }}{{ $limit = .history.max_local_size | default "10GiB" }}{{ end -}}
{{- with $limit }}{{ $own = divf (mulf (include "promprune.bytes" .) 1.25) 1073741824 | ceil }}{{ end -}}
{{- $gibibytes = add $gibibytes $own -}}
{{- end -}}
{{- end -}}
{{ $gibibytes }}Gi
{{- end -}}

{{/*
The size and the class of each pod's volume. Kubernetes lets neither change in a StatefulSet, and Helm would
learn that only after it has applied the new config. So such an upgrade is refused here.
*/}}
{{- define "promprune.volume" -}}
{{- $name := include "promprune.name" . -}}
{{- $size := .Values.historyVolume.size -}}
{{- $class := .Values.historyVolume.storageClassName | default "" -}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name -}}
{{- $claim := (first .spec.volumeClaimTemplates).spec -}}
{{- $present := $claim.resources.requests.storage -}}
{{- $advice := "Kubernetes cannot change that in a StatefulSet, so nothing was applied. See \"Grow a volume\" in docs/deployment.md." -}}
{{- if and $size (ne (include "promprune.bytes" $size) (include "promprune.bytes" $present)) -}}
{{- fail (printf "historyVolume.size is %v, but the volumes of %s have %s. %s" $size $name $present $advice) -}}
{{- end -}}
{{- $presentClass := $claim.storageClassName | default "" -}}
{{- if ne $class $presentClass -}}
{{- fail (printf "historyVolume.storageClassName is %q, but the volumes of %s have %q. %s" $class $name $presentClass $advice) -}}
{{- end -}}
{{- $size = $present -}}
{{- end -}}
resources: {requests: {storage: {{ $size | default (include "promprune.defaultVolumeSize" .) | quote }}}}
{{- with $class }}
storageClassName: {{ . | quote }}
{{- end }}
{{- end -}}

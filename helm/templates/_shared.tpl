{{- define "longhaul.labels" -}}
app.kubernetes.io/name: longhaul
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "longhaul.publicUrl" -}}
{{ .Values.publicUrl | default (printf "http://%s.%s.svc:8420" .Release.Name .Release.Namespace) | trimSuffix "/" }}
{{- end }}

{{/* The rules, the dashboards and the scaler tell deployments apart by their Prometheus job. */}}
{{- define "longhaul.job" -}}
{{ .Release.Namespace }}/{{ .Release.Name }}
{{- end }}

{{/* Each pool's settings over those of `workers`, with a name that Kubernetes accepts. */}}
{{- define "longhaul.pools" -}}
{{- $pools := dict }}
{{- range $pool, $own := .Values.pools }}
{{- $component := printf "worker-%s" (lower $pool | replace "_" "-") }}
{{- $_ := set $pools $pool (mergeOverwrite (deepCopy $.Values.workers) $own (dict "component" $component)) }}
{{- end }}
{{- toJson $pools }}
{{- end }}

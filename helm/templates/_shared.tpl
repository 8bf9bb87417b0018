{{- define "longhaul.labels" -}}
app.kubernetes.io/name: longhaul
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The rules, the dashboards and the scaler tell deployments apart by their Prometheus job. */}}
{{- define "longhaul.job" -}}
{{ .Release.Namespace }}/{{ .Release.Name }}
{{- end }}

{{/* Each pool's settings over those of `workers`, with a name that Kubernetes accepts. */}}
{{- define "longhaul.pools" -}}
{{- $pools := dict }}
{{- range $pool, $own := .Values.pools }}
{{- if not (kindIs "invalid" $own) }}
{{- $component := printf "worker-%s" (lower $pool | replace "_" "-") }}
{{- $_ := set $pools $pool (mergeOverwrite (deepCopy $.Values.workers) $own (dict "component" $component)) }}
{{- end }}
{{- end }}
{{- toJson $pools }}
{{- end }}

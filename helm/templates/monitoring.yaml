{{- $job := include "longhaul.job" . }}
{{- $labels := include "longhaul.labels" . | fromYaml }}

{{- if .Values.serviceMonitor.enabled }}
{{- $admin := merge (dict "app.kubernetes.io/component" "admin") $labels }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-admin
  labels: {{ toJson $admin }}
spec:
  clusterIP: None
  # A process that is stopping, or has lost Redis, must still be scraped.
  publishNotReadyAddresses: true
  selector: {{ toJson $labels }}
  ports:
    - { name: admin, port: 9420, targetPort: admin }
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ merge (dict) $labels (.Values.serviceMonitor.labels | default dict) | toJson }}
spec:
  selector:
    matchLabels: {{ toJson $admin }}
  endpoints:
    - port: admin
      interval: 15s
      relabelings:
        - { action: replace, targetLabel: job, replacement: {{ quote $job }} }
{{- end }}

{{- if .Values.prometheusRule.enabled }}
{{- /* Each selector gets the job, or two releases would record and alert on each other's series. */}}
{{- $rules := .Files.Get "rules.yml" | fromYaml }}
{{- range $rules.groups }}
{{- range .rules }}
{{- $expr := regexReplaceAll "(longhaul_[\\w:]+)\\{" .expr (printf "${1}{job=%q, " $job) }}
{{- $_ := set . "expr" (regexReplaceAll "(longhaul_[\\w:]+)([^\\w:{]|$)" $expr (printf "${1}{job=%q}${2}" $job)) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{ merge (dict) $labels (.Values.prometheusRule.labels | default dict) | toJson }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}

{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboards
  labels: {{ merge (dict) $labels (.Values.dashboards.labels | default dict) | toJson }}
data:
  {{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
  longhaul-{{ base $path }}: {{ $.Files.Get $path | quote }}
  {{- end }}
{{- end }}

{{- if not .Values.stopped }}
{{- $keda := .Values.keda }}
{{- $job := include "longhaul.job" . }}
{{- range $pool, $own := include "longhaul.pools" . | fromJson }}
{{- $settings := dict "LONGHAUL_CONCURRENCY" $own.concurrency "LONGHAUL_GRACE" (printf "%ds" (int $own.graceSeconds)) }}
{{- /* Tools have no need of callers' credentials. */}}
{{- $_ := set (set $settings "LONGHAUL_TOKENS" "") "LONGHAUL_ADMIN_TOKEN" "" }}
{{- /* A worker needs up to 6.5 s after its grace period to end its tasks and exit. */}}
{{- $role := dict "root" $ "own" $own "component" $own.component "args" (list "worker" "--pool" $pool) "settings" $settings "stopSeconds" (add $own.graceSeconds 10) }}
{{- if not $keda.enabled }}
{{- $_ := set $role "replicas" $own.replicas }}
{{- end }}
---
{{ include "longhaul.deployment" $role }}

{{- if $keda.enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $.Release.Name }}-{{ $own.component }}
  labels: {{- include "longhaul.labels" $ | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ $.Release.Name }}-{{ $own.component }}
  minReplicaCount: {{ $own.minReplicas }}
  maxReplicaCount: {{ $own.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "KEDA needs keda.prometheusUrl." $keda.prometheusUrl | quote }}
        # Every front end reports the same figures, hence `max`. A pool that no tool uses has none,
        # and reads as 0 for as long as another figure that comes from Redis is there.
        query: >-
          sum(max by (state) (longhaul_queue_jobs{job="{{ $job }}", pool="{{ $pool }}", state=~"active|waiting"}))
          or 0 * max(longhaul_tasks_awaiting_input{job="{{ $job }}"})
        threshold: {{ toJson $own.concurrency | quote }}
        # With Redis down there is no value, which must not read as 0.
        ignoreNullValues: 'false'
      {{- with $keda.authentication }}
        authModes: {{ quote $keda.authModes }}
      authenticationRef:
        name: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}

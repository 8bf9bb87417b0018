{{- $own := .Values.frontEnd }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "longhaul.labels" . | nindent 4 }}
spec:
  selector: {{- include "longhaul.labels" . | nindent 4 }}
    app.kubernetes.io/component: front-end
  ports:
    - { name: http, port: 8420, targetPort: http }

{{- if not .Values.stopped }}
---
{{- $settings := dict "LONGHAUL_PORT" "8420" "LONGHAUL_PUBLIC_URL" (include "longhaul.publicUrl" .) }}
{{- /* 10 s of preStop, and 10 s to close. */}}
{{ include "longhaul.deployment" (dict "root" . "own" $own "component" "front-end" "args" (list "serve") "settings" $settings "stopSeconds" 20 "replicas" $own.replicas) }}
---
# A node can be drained even if there is only one front end, or none is ready.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-front-end
  labels: {{- include "longhaul.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "longhaul.labels" . | nindent 6 }}
      app.kubernetes.io/component: front-end
{{- end }}

{{- with .Values.ingress }}
{{- if .enabled }}
{{- $host := regexReplaceAll "^https?://([^:/]+)(:\\d+)?/?$" $.Values.publicUrl "${1}" | lower }}
{{- if or (not $host) (contains "/" $host) }}
{{- fail "The Ingress needs a publicUrl with no path, such as https://mcp.example.com." }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $.Release.Name }}
  labels: {{- include "longhaul.labels" $ | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecret }}
  tls:
    - { secretName: {{ quote . }}, hosts: [{{ quote $host }}] }
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ $.Release.Name }}, port: { name: http } }
{{- end }}
{{- end }}

{{/*
What front ends and workers have in common. It takes `root`, `own` (the role's values), `component`,
`args`, `settings` (variables that the role fixes), `stopSeconds`, and optionally `replicas`.
*/}}
{{- define "longhaul.deployment" -}}
{{- $values := .root.Values }}
{{- $frontEnd := eq .component "front-end" }}
{{- $labels := include "longhaul.labels" .root | fromYaml | merge (dict "app.kubernetes.io/component" .component) }}

{{- $fixed := merge .settings (dict "LONGHAUL_STORE" $values.store "LONGHAUL_ADMIN_PORT" "9420") }}
{{- $fromSecret := list "LONGHAUL_SECRET" }}
{{- if $values.redisUrl }}
{{- $_ := set $fixed "REDIS_URL" $values.redisUrl }}
{{- else }}
{{- $fromSecret = append $fromSecret "REDIS_URL" }}
{{- end }}

{{- /* As annotations, the files roll the pods when they change, and an old pod keeps its own. */}}
{{- $annotations := deepCopy (.own.podAnnotations | default dict) }}
{{- $files := list }}
{{- range $name, $file := pick $values "commands" "remotes" }}
{{- if $file }}
{{- $files = append $files $name }}
{{- $_ := set $annotations (print "longhaul/" $name) (kindIs "string" $file | ternary $file (toJson $file)) }}
{{- $_ := set $fixed (print "LONGHAUL_" (upper $name)) (printf "/etc/longhaul/%s.json" $name) }}
{{- end }}
{{- end }}

{{- $given := mergeOverwrite (dict) ($values.env | default dict) (.own.env | default dict) }}
{{- range $name, $_ := $given }}
{{- if or (hasKey $fixed $name) (has $name $fromSecret) }}
{{- fail (printf "%s cannot be set in env. It comes from the Secret or from another value: see values.yaml." $name) }}
{{- end }}
{{- end }}
{{- $defaults := dict "HOME" "/tmp" "LONGHAUL_DATA_DIR" "/tmp/data" "LONGHAUL_HOST" "0.0.0.0" "LONGHAUL_ADMIN_HOST" "0.0.0.0" }}
{{- $env := mergeOverwrite $defaults $given $fixed }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .root.Release.Name }}-{{ .component }}
  labels: {{ toJson $labels }}
spec:
  {{- if hasKey . "replicas" }}
  replicas: {{ .replicas }}
  {{- end }}
  # No old pod stops until a new one is ready, so a release that refuses to start takes nothing down.
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {{ toJson $annotations }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pod's pause process is then its init, and reaps what commands leave behind.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ .stopSeconds }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      {{- range $key, $value := merge (pick $values "imagePullSecrets" "serviceAccountName") (pick .own "nodeSelector" "tolerations" "affinity") }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- if $frontEnd }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ toJson $labels }}
      {{- end }}
      containers:
        - name: longhaul
          image: {{ quote $values.image }}
          args: {{ toJson .args }}
          envFrom: {{ concat (list (dict "secretRef" (dict "name" $values.existingSecret))) ($values.envFrom | default list) (.own.envFrom | default list) | toJson }}
          env:
            # Named, so that no pod starts without them. Each would otherwise make up a secret.
            {{- range $fromSecret }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: { name: {{ quote $values.existingSecret }}, key: {{ . }} }
            {{- end }}
            {{- range $name, $value := $env }}
            - name: {{ quote $name }}
              value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
            {{- end }}
          ports:
            - { name: admin, containerPort: 9420 }
            {{- if $frontEnd }}
            - { name: http, containerPort: 8420 }
          # It goes on serving until every proxy has heard that it is leaving.
          lifecycle:
            preStop:
              sleep: { seconds: 10 }
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, since a restart interrupts tasks.
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
            {{- if $files }}
            - { name: files, mountPath: /etc/longhaul }
            {{- end }}
            {{- range concat ($values.volumeMounts | default list) (.own.volumeMounts | default list) }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - { name: scratch, emptyDir: {} }
        {{- if $files }}
        - name: files
          downwardAPI:
            items:
              {{- range $files }}
              - path: {{ . }}.json
                fieldRef:
                  fieldPath: metadata.annotations['longhaul/{{ . }}']
              {{- end }}
        {{- end }}
        {{- range concat ($values.volumes | default list) (.own.volumes | default list) }}
        - {{ toJson . }}
        {{- end }}
{{- end }}

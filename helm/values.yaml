# See docs/operations.md#deploy-on-kubernetes.

# Required. Build it from the Dockerfile, and give each build a tag of its own.
image: ''
# Required: s3://bucket/prefix, or a folder in `volumeMounts` that all pods share.
store: ''
# Required. Each key of this Secret becomes a variable, and LONGHAUL_SECRET must be one.
existingSecret: ''
# If the address has a password, leave this empty and put REDIS_URL in the Secret.
redisUrl: ''
# The address that clients use, without /mcp. By default, http://RELEASE.NAMESPACE.svc:8420.
publicUrl: ''

# Any other setting, such as `LONGHAUL_KEEP_FAILED: true`, and your tools' own variables.
env: {}
envFrom: []

# The files of commands and remotes, as YAML or as text (--set-file). They are stored in the pods'
# annotations, so write each credential as a ${VARIABLE}.
commands: null
remotes: null

# Removes every Deployment, for an upgrade to a new stored format.
stopped: false

# `frontEnd` and `workers` also take env, envFrom, volumes, volumeMounts, podAnnotations,
# nodeSelector, tolerations and affinity.
frontEnd:
  replicas: 2
  resources:
    requests: { cpu: 100m, memory: 256Mi }

# The defaults of every pool.
workers:
  concurrency: 8
  # How long a stopping worker lets tasks that are not resumable finish.
  graceSeconds: 300
  replicas: 1
  # With KEDA, these apply in place of `replicas`.
  minReplicas: 0
  maxReplicas: 10
  resources:
    requests: { cpu: 250m, memory: 512Mi }

# A Deployment for each. A pool takes the keys of `workers`. To do without one of these, set it to null.
pools:
  default: {}
  transfers: {}

imagePullSecrets: []
# An existing one, such as for a cloud role that may use the bucket. Its API token is not mounted.
serviceAccountName: ''
volumes: []
volumeMounts: []

# Routes the host of `publicUrl` to the front ends' MCP port.
ingress:
  enabled: false
  className: ''
  tlsSecret: ''
  annotations: {}

# For the Prometheus operator. `labels` are those that your Prometheus selects.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's sidecar. One release's dashboards show all releases.
dashboards:
  enabled: false
  labels: { grafana_dashboard: '1' }

# Scales each pool on its demand. Prometheus must scrape the pods under the job NAMESPACE/RELEASE,
# as the ServiceMonitor has it do.
keda:
  enabled: false
  prometheusUrl: ''
  # The name of a TriggerAuthentication, and its `authModes`, if Prometheus needs credentials.
  authentication: ''
  authModes: bearer

# Pods choose this release with spec.schedulerName. The Lease takes the same name.
schedulerName: berth

# Names that operators force on their Pods, such as volcano or scheduler-plugins-scheduler. Each gets a copy of the
# first profile. No other scheduler may answer to them.
extraSchedulerNames: []

# Node labels. If given, this release places Pods only on nodes that have them all.
nodePool: {}

# `gpu` gives every profile what examples/profiles/gpu-cluster.yaml has: backfill, fair share and GPU packing.
# What you set in config wins.
preset: ""

# Only watch another scheduler, and record what Berth would have done: one replica, with RBAC to get, list and watch.
shadow:
  enabled: false
  # The profile of this name, or else the first, is applied to its Pods.
  schedulerName: default-scheduler
  # How long it may leave a job waiting that fits, or a gang in part, before that is recorded.
  patience: 30s

# Fields of a KubeSchedulerConfiguration. A profile with no schedulerName gets the one above.
config: {}

# Add these plugins, and the rights that they need, to every profile. `helm install --skip-crds` leaves out their CRDs.
coscheduling:
  enabled: true
  # Serve Volcano's PodGroups and Queues, and write their status. Stop Volcano's scheduler first.
  replaceVolcano: false
  # Node labels, the widest first. A gang that names no levels itself is kept as close together by these as it can be.
  preferredTopology: []
capacityScheduling:
  enabled: true

# Make Pods that ask for GPUs go through this release: they must name one of its profiles, and no node.
admissionPolicy:
  enabled: false
  # A final * matches a prefix, as in nvidia.com/mig-*.
  resourceNames: [nvidia.com/gpu, amd.com/gpu]
  # Also cover Pods that ask for DRA devices, of any class.
  resourceClaims: true
  exemptNamespaces: [kube-system]
  # Other schedulers that such Pods may name, such as your other shards.
  extraSchedulerNames: []
  # [Warn, Audit] shows who would be refused, and refuses nobody.
  validationActions: [Deny]

# Your own plugins. They run with the scheduler's rights. Enable them by name in config.profiles.
plugins:
  # Module name to Python source: --set-file plugins.files.rack=rack.py
  files: {}
  # Files in ConfigMaps that you manage: [{name: my-plugins, file: rack.py}]
  configMaps: []

featureGates: {}

logging:
  format: text
  verbosity: 0

# A line of JSON for each decision.
audit:
  enabled: false
  # A volume source for rotated files, such as {emptyDir: {}}. With none, the lines go to standard output.
  volume: {}
  maxSizeMiB: 100
  maxBackups: 10
  maxAgeDays: 0
  # The rules of an audit.k8s.io/v1 Policy.
  rules: []

tls:
  # A kubernetes.io/tls Secret for the secure port. With none, the certificate is self-signed.
  secretName: ""

# Also serve /metrics on this plain HTTP port, to anyone who can reach the Pod. 0 is off.
metricsPort: 0

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # A Secret whose key `token` may get /metrics. With none, the release makes one.
  tokenSecret: ""
  # How to verify the certificate of tls.secretName. With none, the certificate is not verified.
  tlsConfig: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap with the dashboard, labelled for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

rbac:
  create: true
  # More ClusterRole rules, for what your plugins watch or write.
  extraRules: []

# Gives the Lease's requests the API server's priority level for elections. `enabled` follows rbac.create unless set.
flowSchema: {}

# Before an upgrade or rollback, a Job tries the new flags, configuration and plugins in the new image. If Berth refuses
# them, Helm stops and changes nothing.
upgradeCheck:
  enabled: true

serviceAccount:
  annotations: {}

# No image is published. This is the name that `make kind` builds; push your own for any other cluster.
image:
  repository: localhost/berth
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads and the others stand by.
replicas: 2

# With none, the release makes a class of its own, of the highest priority that users may have.
priorityClassName: ""

# Deciding uses one core. There is no limit, because memory grows with the cluster and throttling delays every Pod.
resources:
  requests:
    cpu: 100m
    memory: 256Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# These place Berth's own Pods. With no affinity, replicas prefer different nodes.
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}

podAnnotations: {}
podLabels: {}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

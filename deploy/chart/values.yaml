image:
  # Where the image that the Dockerfile builds was pushed. A released chart has it set.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:0123…. It takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads. The others keep their caches warm and take over.
replicas: 2
# More flags for gpujob-operator, such as [--drain-after=30m].
args: []
# Other schedulers whose pods it takes as its own, such as [volcano]. They must not be running.
schedulerNames: []
# A filter for RUST_LOG.
logLevel: info
# Where the Lease is, and the objects that ask an autoscaler for nodes.
# It does not follow the release, so that two copies cannot both schedule.
leaseNamespace: kube-system
# A FlowSchema that lets the Lease be renewed while the API server throttles the operator.
prioritizeLease: true
# Whether probes, metrics and the webhook are served on IPv6 too. A cluster whose pods have only IPv6 needs it.
ipv6: false

resources:
  requests: {cpu: 100m, memory: 256Mi}
# These are the fields of a pod. The pod that cleans up after `helm uninstall` has them too.
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
# More variables, such as [{name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}].
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# A constraint without a labelSelector selects the operator's replicas.
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}

# Closes the operator's pods but for metrics, the webhook and requests to the API server.
networkPolicy:
  enabled: false
  # Peers, as in a NetworkPolicy's `from`. With none, anyone may connect.
  metricsFrom: []
  # The same. The API server has to be among them.
  webhookFrom: []
  # The operator calls only the API server. Add a rule for your proxy and for DNS if it goes through one.
  egress:
    - ports: [{port: 443, protocol: TCP}, {port: 6443, protocol: TCP}]

healthCheck:
  # Runs `gpuctl probe health` on each suspect node, and lets the result decide whether the node returns.
  # Its pods name their nodes, so the admission policy then leaves the release's namespace alone.
  enabled: false

crds:
  # They are upgraded with the chart, and stay when it is uninstalled.
  install: true

userRoles:
  # Whoever has the built-in role edit or admin in a namespace may run GpuJobs there, and whoever
  # has view may see them.
  aggregate: true

metrics:
  # These two need the Prometheus Operator. The rule has the alerts, such as that for idle cards.
  serviceMonitor: false
  prometheusRule: false
  # For both, those by which your Prometheus selects them, such as {release: kube-prometheus-stack}.
  labels: {}

# Only those who may bind pods may write the annotations in which the operator keeps its records, or
# name another user as a workload's submitter.
protectPodRecords: true

# Refuses GPU pods that would go round the queues. It always does in namespaces that are managed or have
# the label gpucloud.dev/queue, and `enabled` extends it to the others.
admissionPolicy:
  enabled: false
  # [Warn, Audit] shows what it would refuse.
  actions: [Deny]
  # Besides kube-system. Name only namespaces that exist, or that no user can create.
  exemptNamespaces: [gpu-operator]
  # The starts of the resource names that count as GPUs.
  resourcePrefixes: [nvidia.com/gpu, nvidia.com/mig-, amd.com/, gpu.intel.com/, deviceclass.resource.kubernetes.io/]
  # Whether a pod with any resourceClaims counts as a GPU pod. A policy cannot see what they claim.
  resourceClaims: true

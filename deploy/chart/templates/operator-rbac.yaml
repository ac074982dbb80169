# All that gpujob-operator needs. The tests run it under this service account, and compare these
# rules with those that its manager works out.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpujob-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpujob.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-operator
  labels: {{- include "gpujob.labels" . | nindent 4 }}
rules:
  # Writing is for the jobs of sweeps, and deleting also for ttlAfterFinished.
  - {apiGroups: [gpucloud.dev], resources: [gpujobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [gpucloud.dev], resources: [gpujobs/status], verbs: [patch]}
  # Some clusters ask for this before a pod may hold up its owner's deletion.
  - {apiGroups: [gpucloud.dev], resources: [gpujobs/finalizers], verbs: [update]}
  - {apiGroups: [gpucloud.dev], resources: [gpuqueues, gputopologies], verbs: [list, watch]}
  - {apiGroups: [gpucloud.dev], resources: [gpuqueues/status], verbs: [patch]}
  # The deletion is of the months that are too old to keep.
  - {apiGroups: [gpucloud.dev], resources: [gpuaccounts], verbs: [get, list, create, update, deletecollection]}
  # The patch ends a finished job's pods and keeps their logs.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch, create, patch, delete]}
  # Each MPI job's SSH key. The operator reads no Secret in a tenant's namespace.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  # The patch names the node of a claim that waits for its consumer.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch, patch]}
  # The patch keeps a vacant volume for such a claim.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [namespaces, nodes], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - {apiGroups: [resource.nvidia.com], resources: [computedomains], verbs: [create, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, watch, create, patch, delete]}
  # From Kubernetes 1.36, writing an allocation also takes `binding`.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch, update]}
  # Says why other people's pods wait, and names the claim for their extended resources.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  # No nodes are asked for on behalf of a job that one of these would refuse.
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  # Marks reserved nodes against scale-down, and records suspicions.
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities, storageclasses], verbs: [list, watch]}
  # The owners of other pods, and what they name. The patch suspends, resumes or ends a workload, or
  # moves a PodGroup of Volcano's on. The operator runs without any of these: see docs/administrators/workloads.md.
  {{- include "gpujob.patchedOwners" "list, watch, patch" | nindent 2 }}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, workloadpriorityclasses], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayservices], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups, priorityclasses, workloads], verbs: [list, watch]}
  - {apiGroups: [scheduling.run.ai, scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  # The operator applies its own webhook. A create is limited by name because it is an apply.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ printf "gpujob-operator.%s" .Release.Namespace | quote }}]
    verbs: [create, get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpujob-operator
  labels: {{- include "gpujob.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpujob-operator}
subjects:
  - {kind: ServiceAccount, name: gpujob-operator, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpujob-operator
  namespace: {{ .Values.leaseNamespace | quote }}
  labels: {{- include "gpujob.labels" . | nindent 4 }}
rules:
  # A create cannot be limited by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpujob-operator]
    verbs: [get, update]
  # These ask Cluster Autoscaler for nodes.
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, create, delete]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, create, delete]}
  # Placeholders ask for DRA devices through these, and an autoscaler refuses a placeholder by an Event.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [create, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpujob-operator
  namespace: {{ .Values.leaseNamespace | quote }}
  labels: {{- include "gpujob.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpujob-operator}
subjects:
  - {kind: ServiceAccount, name: gpujob-operator, namespace: {{ .Release.Namespace | quote }}}

# For a RoleBinding. No role here writes a status, which says where a job's workers go.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-user
  labels: {{- include "gpujob.labels" . | nindent 4 }}
    {{- if .Values.userRoles.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  - apiGroups: [gpucloud.dev]
    resources: [gpujobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - {apiGroups: [""], resources: [pods, events], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # For `gpuctl shell` and `port-forward`.
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [get, create]}
  # For `gpuctl submit --code` and `rerun`.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create]}
---
# For a RoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-viewer
  labels: {{- include "gpujob.labels" . | nindent 4 }}
    {{- if .Values.userRoles.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - {apiGroups: [gpucloud.dev], resources: [gpujobs], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods, events], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
# For a ClusterRoleBinding, as are those below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-queue-viewer
  labels: {{- include "gpujob.labels" . | nindent 4 }}
rules:
  - {apiGroups: [gpucloud.dev], resources: [gpuqueues, gputopologies], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-queue-admin
  labels: {{- include "gpujob.labels" . | nindent 4 }}
rules:
  - apiGroups: [gpucloud.dev]
    resources: [gpuqueues, gputopologies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# For `gpuctl report`. It shows every team's use, with the names of its users.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-accounts-viewer
  labels: {{- include "gpujob.labels" . | nindent 4 }}
rules:
  - {apiGroups: [gpucloud.dev], resources: [gpuaccounts, gpuqueues], verbs: [get, list, watch]}
---
# All that gpuctl reads. It shows every pod's spec, with its environment.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-cluster-viewer
  labels: {{- include "gpujob.labels" . | nindent 4 }}
rules:
  - {apiGroups: [gpucloud.dev], resources: [gpuaccounts, gpujobs, gpuqueues, gputopologies], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces, nodes, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get, list]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities, storageclasses], verbs: [get, list]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [get, list]
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list]}
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, notebooks, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get, list]
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, workloadpriorityclasses], verbs: [get, list]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [get, list]}
  - {apiGroups: [ray.io], resources: [rayservices], verbs: [get, list]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups, priorityclasses, workloads], verbs: [get, list]}
  - {apiGroups: [scheduling.run.ai, scheduling.x-k8s.io], resources: [podgroups], verbs: [get, list]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, list]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [get, list]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [gpuaccounts.gpucloud.dev, gpujobs.gpucloud.dev, gpuqueues.gpucloud.dev, gputopologies.gpucloud.dev]
    verbs: [get]
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gpujob-operator], verbs: [get, list]}

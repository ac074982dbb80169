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
# For a ClusterRoleBinding, as are the two below.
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
# All that gpuctl reads. It shows every pod's spec, with its environment.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-cluster-viewer
  labels: {{- include "gpujob.labels" . | nindent 4 }}
rules:
  - {apiGroups: [gpucloud.dev], resources: [gpujobs, gpuqueues, gputopologies], verbs: [get, list, watch]}
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods]
    verbs: [get, list]
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities, storageclasses], verbs: [get, list]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [get, list]
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [gpujobs.gpucloud.dev, gpuqueues.gpucloud.dev, gputopologies.gpucloud.dev]
    verbs: [get]
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gpujob-operator], verbs: [get, list]}

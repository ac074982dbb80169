# Once the operator has gone, undoes what only it would have undone. See `gpujob-operator clean-up`.
{{- define "gpujob.afterUninstall" }}
  name: gpujob-clean-up
  labels: {{- include "gpujob.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "gpujob.afterUninstall" . }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "gpujob.afterUninstall" . }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  {{- include "gpujob.patchedOwners" "get, list, patch" | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "gpujob.afterUninstall" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpujob-clean-up}
subjects:
  - {kind: ServiceAccount, name: gpujob-clean-up, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "gpujob.afterUninstall" . }}
  namespace: {{ .Values.leaseNamespace | quote }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gpujob-operator], verbs: [delete]}
  - {apiGroups: [""], resources: [pods], verbs: [deletecollection]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, delete]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "gpujob.afterUninstall" . }}
  namespace: {{ .Values.leaseNamespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpujob-clean-up}
subjects:
  - {kind: ServiceAccount, name: gpujob-clean-up, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "gpujob.afterUninstall" . }}
    helm.sh/hook-weight: "1"
  namespace: {{ .Release.Namespace | quote }}
spec:
  template:
    metadata: {{- include "gpujob.podMetadata" (list . (dict "app.kubernetes.io/name" "gpujob-clean-up")) | nindent 6 }}
    spec:
      restartPolicy: Never
      serviceAccountName: gpujob-clean-up
      {{- include "gpujob.podSpec" . | nindent 6 }}
      containers:
        - name: clean-up
          {{- include "gpujob.container" . | nindent 10 }}
          args: [clean-up, {{ printf "--lease-namespace=%s" .Values.leaseNamespace | quote }}]

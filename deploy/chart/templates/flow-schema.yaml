{{- if .Values.prioritizeLease }}
# Kubernetes does this only for accounts of kube-system. Without it, renewals wait in one queue
# with the operator's own bindings.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: gpujob-lease
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: gpujob-operator, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ .Values.leaseNamespace | quote }}]
          verbs: [get, create, update]
{{- end }}

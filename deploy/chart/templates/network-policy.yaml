{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpujob-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "gpujob.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: http, protocol: TCP}]
      from: {{ toJson .Values.networkPolicy.metricsFrom }}
    - ports: [{port: webhook, protocol: TCP}]
      from: {{ toJson .Values.networkPolicy.webhookFrom }}
  egress: {{- toYaml .Values.networkPolicy.egress | nindent 4 }}
{{- end }}

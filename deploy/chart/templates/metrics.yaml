apiVersion: v1
kind: Service
metadata:
  name: gpujob-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # The metrics of a replica that is not ready say why.
  publishNotReadyAddresses: true
  selector: {{- include "gpujob.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- if .Values.metrics.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: gpujob-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpujob.labels" . | nindent 4 }}
    {{- with .Values.metrics.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "gpujob.selector" . | nindent 6 }}
  endpoints:
    - {port: http}
{{- end }}

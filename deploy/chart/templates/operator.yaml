apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpujob-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "gpujob.selector" . | nindent 6 }}
  template:
    metadata: {{- include "gpujob.podMetadata" (list . (include "gpujob.labels" . | fromYaml)) | nindent 6 }}
    spec:
      serviceAccountName: gpujob-operator
      {{- include "gpujob.podSpec" . | nindent 6 }}
      {{- with .Values.topologySpreadConstraints }}
      {{- $replicas := dict "matchLabels" (include "gpujob.selector" $ | fromYaml) }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $replicas) | toYaml | indent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - name: operator
          {{- include "gpujob.container" . | nindent 10 }}
          args:
            - {{ printf "--listen=%s:8080" (ternary "[::]" "0.0.0.0" .Values.ipv6) | quote }}
            - {{ printf "--lease-namespace=%s" .Values.leaseNamespace | quote }}
            - {{ printf "--webhook-listen=%s:9443" (ternary "[::]" "0.0.0.0" .Values.ipv6) | quote }}
            - --webhook-service=gpujob-webhook
            - {{ printf "--namespace=%s" .Release.Namespace | quote }}
            {{- range .Values.schedulerNames }}
            - {{ printf "--scheduler-name=%s" . | quote }}
            {{- end }}
            {{- if .Values.healthCheck.enabled }}
            - {{ printf "--health-check-image=%s" (include "gpujob.image" .) | quote }}
            {{- range .Values.imagePullSecrets }}
            - {{ printf "--health-check-pull-secret=%s" .name | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gpujob-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "gpujob.selector" . | nindent 6 }}

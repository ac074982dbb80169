{{/* A cluster has one operator, so no name depends on the release. */}}
{{- define "gpujob.selector" -}}
app.kubernetes.io/name: gpujob-operator
{{- end }}

{{- define "gpujob.labels" -}}
{{ include "gpujob.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "gpujob.image" -}}
{{- $repository := required "set image.repository to where you pushed the image that the Dockerfile builds" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{ printf "%s@%s" $repository .Values.image.digest }}
{{- else -}}
{{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- end }}
{{- end }}

{{/* A pod's metadata. It takes the chart's root, and the labels that podLabels may not replace. */}}
{{- define "gpujob.podMetadata" -}}
{{- $values := (first .).Values }}
{{- $own := $values.podLabels | default dict }}
{{- range $key, $_ := last . }}
{{- if hasKey $own $key }}
{{- fail (printf "the chart sets the label %s: remove it from podLabels" $key) }}
{{- end }}
{{- end -}}
labels: {{- merge (dict) (last .) $own | toYaml | nindent 2 }}
{{- with $values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What the specs of all the chart's pods have. */}}
{{- define "gpujob.podSpec" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.extraVolumes }}
volumes: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What their containers have. */}}
{{- define "gpujob.container" -}}
image: {{ include "gpujob.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env: {{- prepend (.Values.extraEnv | default list) (dict "name" "RUST_LOG" "value" .Values.logLevel) | toYaml | nindent 2 }}
{{- with .Values.extraVolumeMounts }}
volumeMounts: {{- toYaml . | nindent 2 }}
{{- end }}
resources: {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Rules with the given verbs for the kinds that the operator suspends, resumes, ends or moves on. */}}
{{- define "gpujob.patchedOwners" -}}
- {apiGroups: [batch], resources: [jobs], verbs: [{{ . }}]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [{{ . }}]}
- apiGroups: [kubeflow.org]
  resources: [jaxjobs, mpijobs, notebooks, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
  verbs: [{{ . }}]
- {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [{{ . }}]}
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [{{ . }}]}
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [{{ . }}]}
- {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [{{ . }}]}
{{- end }}

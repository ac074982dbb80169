# The CRD compares only the common resources, since its rules must have a bounded cost. This compares all.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpujob-queue-amounts
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [gpucloud.dev], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [gpuqueues]}
  validations:
    {{- range list
      (list "guarantee" "limit" "the guarantee is above the limit: lower it, or raise the limit")
      (list "lendingLimit" "guarantee" "a queue lends only from its guarantee: keep lendingLimit within it") }}
    {{- $low := printf "object.spec.%s" (index . 0) }}
    {{- $high := printf "object.spec.%s" (index . 1) }}
    - expression: >-
        !has(object.spec) || !has({{ $low }}) || !has({{ $high }}) || {{ $low }}.all(name, !(name in {{ $high }}) ||
        !quantity(string({{ $low }}[name])).isGreaterThan(quantity(string({{ $high }}[name]))))
      message: {{ printf "spec.%s: %s" (index . 0) (index . 2) | quote }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpujob-queue-amounts
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  policyName: gpujob-queue-amounts
  validationActions: [Deny]

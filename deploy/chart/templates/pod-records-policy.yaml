{{- if .Values.protectPodRecords }}
# A new leader believes these annotations: which queue and user a pod is charged to, and whom it may preempt.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpujob-pod-records
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  matchConditions:
    # The operator may adopt the pods of any scheduler but Kubernetes' own.
    - name: may-be-ours
      expression: '!(object.spec.?schedulerName.orValue("") in ["", "default-scheduler"])'
  variables:
    - name: changed
      expression: >-
        ["gpucloud.dev/admission", "gpucloud.dev/charged-to", "gpucloud.dev/placement",
        "gpucloud.dev/reservation", "gpucloud.dev/adopted", "gpucloud.dev/accounting"].filter(key,
        object.metadata.?annotations[?key].orValue("") !=
        (oldObject == null ? "" : oldObject.metadata.?annotations[?key].orValue("")))
  validations:
    - expression: >-
        size(variables.changed) == 0 || authorizer.group("").resource("pods").subresource("binding")
        .namespace(request.namespace).check("create").allowed()
      reason: Forbidden
      messageExpression: '"only the scheduler writes the annotation " + variables.changed[0] + ": leave it as it is, and remove it from a copy"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpujob-pod-records
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  policyName: gpujob-pod-records
  validationActions: [Deny]
{{- end }}

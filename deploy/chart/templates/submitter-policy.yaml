{{- if .Values.protectPodRecords }}
# The accounts believe the annotation submitter.gpucloud.dev/KIND on an object of that kind.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpujob-submitter
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
      - apiGroups: [apps, batch, batch.volcano.sh, gpucloud.dev, jobset.x-k8s.io, kubeflow.org,
          leaderworkerset.x-k8s.io, ray.io, sparkoperator.k8s.io, trainer.kubeflow.org]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: ["*"]
        scope: Namespaced
  variables:
    - name: key
      expression: '"submitter.gpucloud.dev/" + request.kind.kind.lowerAscii()'
    - name: user
      expression: 'object.metadata.?annotations[?variables.key].orValue("")'
  validations:
    # The operator gives a sweep's jobs the name on the sweep, and an administrator restores backups.
    - expression: >-
        variables.user in ["", request.userInfo.username] ||
        (oldObject != null && variables.user == oldObject.metadata.?annotations[?variables.key].orValue("")) ||
        authorizer.group("").resource("pods").subresource("binding")
        .namespace(request.namespace).check("create").allowed()
      reason: Forbidden
      messageExpression: '"the annotation " + variables.key + " says who submitted this, and can only be your own name: leave it as it is, and remove it from a copy"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpujob-submitter
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  policyName: gpujob-submitter
  validationActions: [Deny]
{{- end }}

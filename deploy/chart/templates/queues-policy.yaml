{{- $policy := .Values.admissionPolicy }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpujob-queues
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # Nothing that the policy reads can change once a pod exists, but for its node, by a binding.
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat $policy.exemptNamespaces (list "kube-system") (ternary (list .Release.Namespace) (list) .Values.healthCheck.enabled) | uniq | toJson }}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
    # NVIDIA's DRA driver runs one beside every gang in a ComputeDomain, with a claim that is no GPU. Any
    # tenant can make a service account of that name, but not give it the driver's cluster-wide rights.
    - name: isComputeDomainDaemon
      expression: >-
        object.spec.?serviceAccountName.orValue("") == "compute-domain-daemon-service-account" &&
        authorizer.serviceAccount(request.namespace, object.spec.serviceAccountName)
        .group("resource.nvidia.com").resource("computedomains").check("list").allowed()
    # The API server refuses a request for such a resource that has no equal limit.
    - name: wantsGpus
      expression: >-
        variables.containers.exists(c, has(c.resources) && has(c.resources.limits) &&
        c.resources.limits.exists(name, string(c.resources.limits[name]) != "0" &&
        {{ toJson $policy.resourcePrefixes }}.exists(prefix, name.startsWith(prefix))))
        {{- if $policy.resourceClaims }}
        || size(object.spec.?resourceClaims.orValue([])) > 0 && !variables.isComputeDomainDaemon
        {{- end }}
  validations:
    - expression: {{ printf "!variables.wantsGpus || object.spec.schedulerName in %s" (prepend .Values.schedulerNames "gpujob" | toJson) | quote }}
      reason: Forbidden
      message: "GPUs are handed out by queues here: use a GpuJob, or set spec.schedulerName to gpujob"
    - expression: '!variables.wantsGpus || object.spec.?nodeName.orValue("") == ""'
      reason: Forbidden
      message: "GPUs are handed out by queues here: remove spec.nodeName, and use a nodeSelector"
    # NVIDIA's runtime gives a container the cards that this variable names, whatever it has requested.
    # NVIDIA's own agents set it, so this holds only in the namespaces of teams.
    - expression: >-
        !namespaceObject.metadata.?labels.orValue({}).exists(key, key == "gpucloud.dev/queue" ||
        key == "gpucloud.dev/managed" && namespaceObject.metadata.labels[key] == "true") ||
        variables.containers.all(c, c.?env.orValue([]).all(it,
        it.name != "NVIDIA_VISIBLE_DEVICES" || it.?value.orValue("") in ["void", "none"]))
      reason: Forbidden
      message: "GPUs are handed out by queues here: remove the variable NVIDIA_VISIBLE_DEVICES, which would take other pods' cards"
---
# In a managed namespace it stops what the webhook does not see: DaemonSets, and other webhooks' changes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpujob-managed-namespaces
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  policyName: gpujob-queues
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {gpucloud.dev/managed: "true"}
---
# A namespace that has been given a queue cannot go round it by leaving its pods to another scheduler.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpujob-namespaces-with-a-queue
  labels: {{- include "gpujob.labels" . | nindent 4 }}
spec:
  policyName: gpujob-queues
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: gpucloud.dev/queue, operator: Exists}

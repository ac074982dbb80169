# Written by scripts/generate from the chart. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: gpujob-system
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gpujob-operator
  namespace: "gpujob-system"
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: gpujob-operator
---
# All that gpujob-operator needs. The tests run it under this service account, and compare these
# rules with those that its manager works out.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpujob-operator
  namespace: "gpujob-system"
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-operator
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
rules:
  # Writing is for the jobs of sweeps, and deleting also for ttlAfterFinished.
  - {apiGroups: [gpucloud.dev], resources: [gpujobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [gpucloud.dev], resources: [gpujobs/status], verbs: [patch]}
  # Some clusters ask for this before a pod may hold up its owner's deletion.
  - {apiGroups: [gpucloud.dev], resources: [gpujobs/finalizers], verbs: [update]}
  - {apiGroups: [gpucloud.dev], resources: [gpuqueues, gputopologies], verbs: [list, watch]}
  - {apiGroups: [gpucloud.dev], resources: [gpuqueues/status], verbs: [patch]}
  # The deletion is of the months that are too old to keep.
  - {apiGroups: [gpucloud.dev], resources: [gpuaccounts], verbs: [get, list, create, update, deletecollection]}
  # The patch ends a finished job's pods and keeps their logs.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch, create, patch, delete]}
  # Each MPI job's SSH key. The operator reads no Secret in a tenant's namespace.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  # The patch names the node of a claim that waits for its consumer.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch, patch]}
  # The patch keeps a vacant volume for such a claim.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [namespaces, nodes], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - {apiGroups: [resource.nvidia.com], resources: [computedomains], verbs: [create, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, watch, create, patch, delete]}
  # From Kubernetes 1.36, writing an allocation also takes `binding`.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch, update]}
  # Says why other people's pods wait, and names the claim for their extended resources.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  # No nodes are asked for on behalf of a job that one of these would refuse.
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  # Marks reserved nodes against scale-down, and records suspicions.
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities, storageclasses], verbs: [list, watch]}
  # The owners of other pods, and what they name. The patch suspends, resumes or ends a workload, or
  # moves a PodGroup of Volcano's on. The operator runs without any of these: see docs/administrators/workloads.md.
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, patch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch, patch]}
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, notebooks, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list, watch, patch]
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [list, watch, patch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [list, watch, patch]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [list, watch, patch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [list, watch, patch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, workloadpriorityclasses], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayservices], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups, priorityclasses, workloads], verbs: [list, watch]}
  - {apiGroups: [scheduling.run.ai, scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  # The operator applies its own webhook. A create is limited by name because it is an apply.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: ["gpujob-operator.gpujob-system"]
    verbs: [create, get, patch]
---
# For a RoleBinding. No role here writes a status, which says where a job's workers go.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-user
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [gpucloud.dev]
    resources: [gpujobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - {apiGroups: [""], resources: [pods, events], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # For `gpuctl shell` and `port-forward`.
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [get, create]}
  # For `gpuctl submit --code` and `rerun`.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create]}
---
# For a RoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-viewer
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [gpucloud.dev], resources: [gpujobs], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods, events], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
# For a ClusterRoleBinding, as are those below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-queue-viewer
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [gpucloud.dev], resources: [gpuqueues, gputopologies], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-queue-admin
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [gpucloud.dev]
    resources: [gpuqueues, gputopologies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# For `gpuctl report`. It shows every team's use, with the names of its users.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-accounts-viewer
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [gpucloud.dev], resources: [gpuaccounts, gpuqueues], verbs: [get, list, watch]}
---
# All that gpuctl reads. It shows every pod's spec, with its environment.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-cluster-viewer
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [gpucloud.dev], resources: [gpuaccounts, gpujobs, gpuqueues, gputopologies], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces, nodes, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get, list]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities, storageclasses], verbs: [get, list]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [get, list]
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list]}
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, notebooks, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get, list]
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, workloadpriorityclasses], verbs: [get, list]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [get, list]}
  - {apiGroups: [ray.io], resources: [rayservices], verbs: [get, list]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups, priorityclasses, workloads], verbs: [get, list]}
  - {apiGroups: [scheduling.run.ai, scheduling.x-k8s.io], resources: [podgroups], verbs: [get, list]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, list]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [get, list]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [gpuaccounts.gpucloud.dev, gpujobs.gpucloud.dev, gpuqueues.gpucloud.dev, gputopologies.gpucloud.dev]
    verbs: [get]
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gpujob-operator], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpujob-operator
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpujob-operator}
subjects:
  - {kind: ServiceAccount, name: gpujob-operator, namespace: "gpujob-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpujob-operator
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
rules:
  # A create cannot be limited by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpujob-operator]
    verbs: [get, update]
  # These ask Cluster Autoscaler for nodes.
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, create, delete]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, create, delete]}
  # Placeholders ask for DRA devices through these, and an autoscaler refuses a placeholder by an Event.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [create, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
# For the webhook's certificate, which the operator makes and renews.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpujob-operator-webhook
  namespace: "gpujob-system"
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [gpujob-operator-webhook-tls], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpujob-operator
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpujob-operator}
subjects:
  - {kind: ServiceAccount, name: gpujob-operator, namespace: "gpujob-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpujob-operator-webhook
  namespace: "gpujob-system"
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpujob-operator-webhook}
subjects:
  - {kind: ServiceAccount, name: gpujob-operator, namespace: "gpujob-system"}
---
apiVersion: v1
kind: Service
metadata:
  name: gpujob-operator
  namespace: "gpujob-system"
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
spec:
  clusterIP: None
  # The metrics of a replica that is not ready say why.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: gpujob-operator
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: gpujob-webhook
  namespace: "gpujob-system"
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: gpujob-operator
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpujob-operator
  namespace: "gpujob-system"
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: gpujob-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpujob-operator
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: gpujob-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: gpujob-operator
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: operator
          image: "gpujob:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: RUST_LOG
              value: info
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - "--listen=0.0.0.0:8080"
            - "--lease-namespace=kube-system"
            - "--webhook-listen=0.0.0.0:9443"
            - --webhook-service=gpujob-webhook
            - "--namespace=gpujob-system"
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
# The operator fills it in. It is here so that uninstalling removes it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: "gpujob-operator.gpujob-system"
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
---
# The operator fills it in. It is here so that uninstalling removes it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: "gpujob-operator.gpujob-system"
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
---
# Kubernetes does this only for accounts of kube-system. Without it, renewals wait in one queue
# with the operator's own bindings.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: gpujob-lease
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: gpujob-operator, namespace: "gpujob-system"}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["kube-system"]
          verbs: [get, create, update]
---
# A new leader believes these annotations: which queue and user a pod is charged to, and whom it may preempt.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpujob-pod-records
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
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
# The CRD compares only the common resources, since its rules must have a bounded cost. This compares all.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpujob-queue-amounts
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [gpucloud.dev], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [gpuqueues]}
  validations:
    - expression: >-
        !has(object.spec) || !has(object.spec.guarantee) || !has(object.spec.limit) || object.spec.guarantee.all(name, !(name in object.spec.limit) ||
        !quantity(string(object.spec.guarantee[name])).isGreaterThan(quantity(string(object.spec.limit[name]))))
      message: "spec.guarantee: the guarantee is above the limit: lower it, or raise the limit"
    - expression: >-
        !has(object.spec) || !has(object.spec.lendingLimit) || !has(object.spec.guarantee) || object.spec.lendingLimit.all(name, !(name in object.spec.guarantee) ||
        !quantity(string(object.spec.lendingLimit[name])).isGreaterThan(quantity(string(object.spec.guarantee[name]))))
      message: "spec.lendingLimit: a queue lends only from its guarantee: keep lendingLimit within it"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpujob-queues
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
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
          values: ["gpu-operator","kube-system"]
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
        ["nvidia.com/gpu","nvidia.com/mig-","amd.com/","gpu.intel.com/","deviceclass.resource.kubernetes.io/"].exists(prefix, name.startsWith(prefix))))
        || size(object.spec.?resourceClaims.orValue([])) > 0 && !variables.isComputeDomainDaemon
  validations:
    - expression: "!variables.wantsGpus || object.spec.schedulerName in [\"gpujob\"]"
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
# The accounts believe the annotation submitter.gpucloud.dev/KIND on an object of that kind.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpujob-submitter
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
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
  name: gpujob-pod-records
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: gpujob-pod-records
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpujob-queue-amounts
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: gpujob-queue-amounts
  validationActions: [Deny]
---
# In a managed namespace it stops what the webhook does not see: DaemonSets, and other webhooks' changes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpujob-managed-namespaces
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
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
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: gpujob-queues
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: gpucloud.dev/queue, operator: Exists}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpujob-submitter
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: gpujob-submitter
  validationActions: [Deny]

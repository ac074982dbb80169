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
  # Deleting is for ttlAfterFinished.
  - {apiGroups: [gpucloud.dev], resources: [gpujobs], verbs: [get, list, watch, delete]}
  - {apiGroups: [gpucloud.dev], resources: [gpujobs/status], verbs: [patch]}
  # Some clusters ask for this before a pod may hold up its owner's deletion.
  - {apiGroups: [gpucloud.dev], resources: [gpujobs/finalizers], verbs: [update]}
  - {apiGroups: [gpucloud.dev], resources: [gpuqueues, gputopologies], verbs: [list, watch]}
  - {apiGroups: [gpucloud.dev], resources: [gpuqueues/status], verbs: [patch]}
  # The patch ends a finished job's pods and keeps their logs.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch, create, patch, delete]}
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
  # Marks reserved nodes against scale-down.
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities, storageclasses], verbs: [list, watch]}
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
# For a ClusterRoleBinding, as are the two below.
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
# All that gpuctl reads. It shows every pod's spec, with its environment.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpujob-cluster-viewer
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [gpucloud.dev], resources: [gpujobs, gpuqueues, gputopologies], verbs: [get, list, watch]}
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods]
    verbs: [get, list]
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities, storageclasses], verbs: [get, list]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [get, list]
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [gpujobs.gpucloud.dev, gpuqueues.gpucloud.dev, gputopologies.gpucloud.dev]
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
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: gpujob-operator
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gpujob-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: "gpujob:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - "--listen=0.0.0.0:8080"
            - "--lease-namespace=kube-system"
          env:
            - {name: RUST_LOG, value: "info"}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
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
# A new leader believes these annotations: which queue a pod is charged to, and whom it may preempt.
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
    - name: ours
      expression: object.spec.?schedulerName.orValue("") == "gpujob"
  variables:
    - name: changed
      expression: >-
        ["gpucloud.dev/admission", "gpucloud.dev/charged-to", "gpucloud.dev/placement",
        "gpucloud.dev/reservation"].filter(key,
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
  labels:
    app.kubernetes.io/name: gpujob-operator
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: gpujob-pod-records
  validationActions: [Deny]

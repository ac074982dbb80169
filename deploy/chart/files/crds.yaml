# Written by scripts/generate from gpu-types. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: gpujobs.gpucloud.dev
spec:
  group: gpucloud.dev
  names:
    kind: GpuJob
    plural: gpujobs
    shortNames:
    - gj
    singular: gpujob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.queue
      name: Queue
      type: string
    - jsonPath: .spec.workers
      name: Workers
      type: integer
    - description: Whole cards per worker
      jsonPath: .spec.gpus
      name: GPUs
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A gang of workers that start together or not at all.
        properties:
          spec:
            description: "What to run, and on how many GPUs. An image alone makes a job: one worker with one GPU."
            properties:
              after:
                description: >-
                  Jobs that have to end before it joins its queue. Until then it takes no quota
                  and reserves nothing.
                items:
                  description: A GpuJob of the same namespace that has to end first.
                  properties:
                    job:
                      description: Its name. A sweep has ended when all its jobs have.
                      maxLength: 253
                      minLength: 1
                      type: string
                    "on":
                      description: Whether it has to succeed, or may also fail. Defaults to Succeeded.
                      enum:
                      - Succeeded
                      - Finished
                      type: string
                    "true":
                      description: The same as `on`, which kubectl reads as `true` unless it is in quotes.
                      enum:
                      - Succeeded
                      - Finished
                      type: string
                  required:
                  - job
                  type: object
                maxItems: 256
                type: array
              args:
                description: Arguments to the entrypoint, as on a container. Defaults to the image's.
                items:
                  type: string
                type: array
              array:
                description: "Makes it a sweep: one job with this spec for each index. They are edited, suspended and deleted through it. It cannot be added or removed later."
                properties:
                  indexes:
                    description: >-
                      Up to 20,000 numbers, such as 0-99, 1,3,7 or 0-15:4 for every fourth. They
                      cannot be edited.
                    maxLength: 120000
                    minLength: 1
                    x-kubernetes-int-or-string: true
                  parallel:
                    description: >-
                      How many of the jobs may run or wait at once. Defaults to as many as there is
                      room for.
                    format: int32
                    maximum: 20000.0
                    minimum: 1.0
                    type: integer
                required:
                - indexes
                type: object
              checkpointInterval:
                description: >-
                  How often the job saves its work, such as 30m. That is the most that a
                  preemption loses, so a job that states it may be chosen before one that would lose more.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: "not a duration: write 90s, 1h30m or 7d"
                  rule: self.matches('^([0-9]+([.][0-9]+)?(w|d|h|m|s|ms))+$')
                - message: "nothing can be saved in no time: state a longer interval, or none"
                  rule: "!self.matches('^[0.wdhms]+$')"
              command:
                description: The worker's entrypoint, as on a container. Defaults to the image's.
                items:
                  type: string
                type: array
              completesWith:
                description: >-
                  The role whose success is the job's. The other roles are then stopped. Defaults
                  to all of them.
                maxLength: 20
                minLength: 1
                type: string
              computeDomain:
                description: >-
                  Gives the job an NVIDIA ComputeDomain of its own, so that its workers can share
                  memory over NVLink between nodes. They then run in one NVLink clique. Needs
                  NVIDIA's DRA driver.
                type: boolean
              env:
                description: >-
                  The worker's environment, as on a container. GPUJOB_RANK, GPUJOB_WORKERS,
                  GPUJOB_ATTEMPT and GPUJOB_LEADER are set first, so values and arguments can refer to
                  them as $(GPUJOB_RANK).
                items:
                  description: EnvVar represents an environment variable present in a Container.
                  properties:
                    name:
                      description: >-
                        Name of the environment variable. May consist of any printable ASCII characters
                        except '='.
                      type: string
                    value:
                      description: "Variable references $(VAR_NAME) are expanded using the previously defined environment variables in the container and any service environment variables. If a variable cannot be resolved, the reference in the input string will be unchanged. Double $$ are reduced to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e. \"$$(VAR_NAME)\" will produce the string literal \"$(VAR_NAME)\". Escaped references will never be expanded, regardless of whether the variable exists or not. Defaults to \"\"."
                      type: string
                    valueFrom:
                      description: >-
                        Source for the environment variable's value. Cannot be used if value is not
                        empty.
                      properties:
                        configMapKeyRef:
                          description: Selects a key of a ConfigMap.
                          properties:
                            key:
                              description: The key to select.
                              type: string
                            name:
                              description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                              type: string
                            optional:
                              description: Specify whether the ConfigMap or its key must be defined
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                        fieldRef:
                          description: "Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`, spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs."
                          properties:
                            apiVersion:
                              description: Version of the schema the FieldPath is written in terms of, defaults to "v1".
                              type: string
                            fieldPath:
                              description: Path of the field to select in the specified API version.
                              type: string
                          required:
                          - fieldPath
                          type: object
                        fileKeyRef:
                          description: >-
                            FileKeyRef selects a key of the env file. Requires the EnvFiles feature gate to
                            be enabled.
                          properties:
                            key:
                              description: >-
                                The key within the env file. An invalid key will prevent the pod from starting.
                                The keys defined within a source may consist of any printable ASCII characters
                                except '='. During Alpha stage of the EnvFiles feature gate, the key size is
                                limited to 128 characters.
                              type: string
                            optional:
                              description: |-
                                Specify whether the file or its key must be defined. If the file or key does not exist, then the env var is not published. If optional is set to true and the specified key does not exist, the environment variable will not be set in the Pod's containers.

                                If optional is set to false and the specified key does not exist, an error will be returned during Pod creation.
                              type: boolean
                            path:
                              description: >-
                                The path within the volume from which to select the file. Must be relative and
                                may not contain the '..' path or start with '..'.
                              type: string
                            volumeName:
                              description: The name of the volume mount containing the env file.
                              type: string
                          required:
                          - key
                          - path
                          - volumeName
                          type: object
                        resourceFieldRef:
                          description: "Selects a resource of the container: only resources limits and requests (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported."
                          properties:
                            containerName:
                              description: "Container name: required for volumes, optional for env vars"
                              type: string
                            divisor:
                              minimum: 0.0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                            resource:
                              description: "Required: resource to select"
                              type: string
                          required:
                          - resource
                          type: object
                        secretKeyRef:
                          description: Selects a key of a secret in the pod's namespace
                          properties:
                            key:
                              description: The key of the secret to select from.  Must be a valid secret key.
                              type: string
                            name:
                              description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                              type: string
                            optional:
                              description: Specify whether the Secret or its key must be defined
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                      type: object
                  required:
                  - name
                  type: object
                type: array
              framework:
                description: >-
                  Sets the workers up for this framework's launcher, which then needs no flags.
                  With MPI the command runs in a launcher of its own, and with Ray on the head,
                  which is rank 0.
                enum:
                - PyTorch
                - Jax
                - MPI
                - Ray
                type: string
              gpuTypes:
                description: >-
                  Acceptable GPU types in order of preference; the whole gang gets one type. A
                  family such as H100 matches all its products, and a full product name matches that
                  product. Defaults to any.
                items:
                  maxLength: 63
                  minLength: 1
                  type: string
                maxItems: 32
                type: array
              gpus:
                default: 1
                description: >-
                  Whole cards per worker; without `share`, never time-sliced replicas or MIG
                  instances. Defaults to 1; 0 is allowed.
                format: int32
                maximum: 1024.0
                minimum: 0.0
                type: integer
              image:
                description: >-
                  The worker's container image. Required, unless the template's first container
                  names one.
                minLength: 1
                type: string
              maxRestarts:
                default: 3
                description: >-
                  How often the gang restarts after a worker has failed, before the job fails.
                  Defaults to 3.
                format: int32
                maximum: 1000000.0
                minimum: 0.0
                type: integer
              minWorkers:
                description: "Makes the job elastic: it may run with as few workers as this. It grows when there is room and shrinks when its cards are wanted, and every change of size restarts all workers."
                format: int32
                maximum: 10000.0
                minimum: 1.0
                type: integer
              onTimeLimit:
                description: >-
                  What happens at the time limit, its own or its queue's. With Requeue the
                  workers get their grace period, and the job goes to the back of its queue and spends no
                  restart. Defaults to Fail.
                enum:
                - Fail
                - Requeue
                type: string
              preemptible:
                default: true
                description: >-
                  Whether the job may be stopped to make room for another. One that may not must
                  fit within its queue's guarantee. Defaults to true.
                type: boolean
              priority:
                description: >-
                  Within its queue, the job goes before and may preempt those of lower priority.
                  Defaults to that of its workers' PriorityClass, or else 0.
                format: int32
                type: integer
              queue:
                description: >-
                  The GpuQueue that the job is charged to. Defaults to its namespace's label
                  gpucloud.dev/queue, or else to default. A change takes effect only while the job
                  waits.
                maxLength: 63
                minLength: 1
                type: string
              resources:
                description: >-
                  CPU, memory and other resources of each worker, as on a container. Ask for GPUs
                  with `gpus`. Write a fraction as 500m or in quotes.
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims, that are used by this container.

                      This field depends on the DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: >-
                            Name must match the name of one entry in pod.spec.resourceClaims of the Pod
                            where this field is used. It makes that resource available inside a container.
                          type: string
                        request:
                          description: >-
                            Request is the name chosen for a request in the referenced claim. If empty,
                            everything from the claim is made available, otherwise only the result of this
                            request.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  limits:
                    additionalProperties:
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: "Limits describes the maximum amount of compute resources allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                    type: object
                  requests:
                    additionalProperties:
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: "Requests describes the minimum amount of compute resources required. If Requests is omitted for a container, it defaults to Limits if that is explicitly specified, otherwise to an implementation-defined value. Requests cannot exceed Limits. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                    type: object
                type: object
                x-kubernetes-validations:
                - fieldPath: .requests
                  message: ask for GPUs with spec.gpus, and remove them from resources
                  rule: "!has(self.requests) || !('nvidia.com/gpu' in self.requests)"
                - fieldPath: .limits
                  message: ask for GPUs with spec.gpus, and remove them from resources
                  rule: "!has(self.limits) || !('nvidia.com/gpu' in self.limits)"
              roles:
                description: >-
                  Several kinds of worker that start together. Each takes the values above and
                  below unless it states its own.
                items:
                  description: >-
                    One kind of worker. It takes the job's top-level value for each field that it
                    does not state.
                  properties:
                    args:
                      description: Arguments to its entrypoint.
                      items:
                        type: string
                      type: array
                    command:
                      description: Its entrypoint.
                      items:
                        type: string
                      type: array
                    env:
                      description: Variables beside the job's. One of the same name replaces the job's.
                      items:
                        description: EnvVar represents an environment variable present in a Container.
                        properties:
                          name:
                            type: string
                          value:
                            type: string
                          valueFrom:
                            properties:
                              configMapKeyRef:
                                properties:
                                  key:
                                    type: string
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                              fieldRef:
                                properties:
                                  apiVersion:
                                    type: string
                                  fieldPath:
                                    type: string
                                required:
                                - fieldPath
                                type: object
                              fileKeyRef:
                                properties:
                                  key:
                                    type: string
                                  optional:
                                    type: boolean
                                  path:
                                    type: string
                                  volumeName:
                                    type: string
                                required:
                                - key
                                - path
                                - volumeName
                                type: object
                              resourceFieldRef:
                                properties:
                                  containerName:
                                    type: string
                                  divisor:
                                    minimum: 0.0
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  resource:
                                    type: string
                                required:
                                - resource
                                type: object
                              secretKeyRef:
                                properties:
                                  key:
                                    type: string
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                            type: object
                        required:
                        - name
                        type: object
                      type: array
                    gpuTypes:
                      description: >-
                        Acceptable GPU types in order of preference. All workers of the role get one
                        type.
                      items:
                        maxLength: 63
                        minLength: 1
                        type: string
                      maxItems: 32
                      type: array
                    gpus:
                      description: >-
                        Whole cards for each of its workers. A role that states them does not take the
                        job's `share`.
                      format: int32
                      maximum: 1024.0
                      minimum: 0.0
                      type: integer
                    image:
                      description: Its container image.
                      minLength: 1
                      type: string
                    minWorkers:
                      description: "Makes the role elastic: it may run with as few workers as this."
                      format: int32
                      maximum: 10000.0
                      minimum: 1.0
                      type: integer
                    name:
                      description: >-
                        Up to 20 lower-case letters, digits and dashes. Its workers' host names are
                        JOB-NAME-0, JOB-NAME-1 and so on.
                      maxLength: 20
                      minLength: 1
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    resources:
                      description: CPU, memory and other resources of each of its workers.
                      properties:
                        claims:
                          items:
                            properties:
                              name:
                                type: string
                              request:
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                        limits:
                          additionalProperties:
                            minimum: 0.0
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                          type: object
                        requests:
                          additionalProperties:
                            minimum: 0.0
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                          type: object
                      type: object
                    share:
                      description: Gives each of its workers part of a card.
                      properties:
                        fraction:
                          description: At least this part of a card, from 0.001 to 1.
                          format: double
                          maximum: 1.0
                          minimum: 0.001
                          type: number
                        isolated:
                          default: false
                          description: >-
                            Accepts only a MIG instance or a whole card, whose memory and faults are the
                            worker's own.
                          type: boolean
                        memory:
                          description: At least this much of a card's memory, such as 10Gi.
                          minimum: 0.0
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        mig:
                          description: A MIG instance of this profile, such as 1g.10gb.
                          maxLength: 63
                          minLength: 1
                          type: string
                      type: object
                    topology:
                      description: >-
                        How close together its workers must be. The roles that state none share the
                        job's topology.
                      properties:
                        preferred:
                          description: The workers span as few domains of this level as they can.
                          maxLength: 63
                          minLength: 1
                          type: string
                        required:
                          description: All workers are in one domain of this level, or the job waits.
                          maxLength: 63
                          minLength: 1
                          type: string
                        segment:
                          description: Keeps each run of consecutive ranks in one domain.
                          properties:
                            size:
                              description: Workers in each segment. It must divide `workers`.
                              format: int32
                              maximum: 10000.0
                              minimum: 1.0
                              type: integer
                            within:
                              description: The level of the domain that holds a segment.
                              maxLength: 63
                              minLength: 1
                              type: string
                          required:
                          - size
                          - within
                          type: object
                      type: object
                    workers:
                      description: >-
                        How many workers it has. A role that states them does not take the job's
                        `minWorkers`.
                      format: int32
                      maximum: 10000.0
                      minimum: 1.0
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              share:
                description: Gives each worker part of a card in place of a whole one. `gpus` must be 1.
                properties:
                  fraction:
                    description: At least this part of a card, from 0.001 to 1.
                    format: double
                    maximum: 1.0
                    minimum: 0.001
                    type: number
                    x-kubernetes-validations:
                    - message: must be from 0.001 to 1
                      rule: self > 0.0
                  isolated:
                    default: false
                    description: >-
                      Accepts only a MIG instance or a whole card, whose memory and faults are the
                      worker's own.
                    type: boolean
                  memory:
                    description: At least this much of a card's memory, such as 10Gi.
                    minimum: 0.0
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                  mig:
                    description: A MIG instance of this profile, such as 1g.10gb.
                    maxLength: 63
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: "not the name of a MIG profile: write it as in 1g.10gb"
                      rule: self.matches('^[0-9]+g[.][0-9]+gb([-+.][a-z.]+)?$')
                type: object
                x-kubernetes-validations:
                - message: set exactly one of memory, fraction and mig
                  rule: "[has(self.memory), has(self.fraction), has(self.mig)].exists_one(set, set)"
              suspend:
                default: false
                description: Stops the workers and keeps the job from starting. It keeps its queue position.
                type: boolean
              template:
                description: "A pod template for everything else: volumes, tolerations, node selectors, sidecars. Its first container is the worker, which takes the fields above and decides success; it may omit its name and image, and the template may omit `containers`. For its fields, see `kubectl explain pod.spec`."
                properties:
                  metadata:
                    description: Labels and annotations of every worker pod.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                  spec:
                    description: As `kubectl explain pod.spec`, without nodeName and schedulingGates.
                    properties:
                      activeDeadlineSeconds:
                        format: int64
                        type: integer
                      affinity:
                        properties:
                          nodeAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    preference:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchFields:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    weight:
                                      format: int32
                                      type: integer
                                  required:
                                  - preference
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                properties:
                                  nodeSelectorTerms:
                                    items:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchFields:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    type: array
                                required:
                                - nodeSelectorTerms
                                type: object
                            type: object
                          podAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    podAffinityTerm:
                                      properties:
                                        labelSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        namespaces:
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                            type: object
                          podAntiAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    podAffinityTerm:
                                      properties:
                                        labelSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        namespaces:
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                            type: object
                        type: object
                      automountServiceAccountToken:
                        type: boolean
                      containers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        required:
                                        - key
                                        - path
                                        - volumeName
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            minimum: 0.0
                                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                required:
                                - name
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                required:
                                - resourceName
                                - restartPolicy
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    minimum: 0.0
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    minimum: 0.0
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                    required:
                                    - operator
                                    type: object
                                required:
                                - action
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                required:
                                - devicePath
                                - name
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                required:
                                - mountPath
                                - name
                                type: object
                              type: array
                            workingDir:
                              type: string
                          type: object
                        type: array
                      dnsConfig:
                        properties:
                          nameservers:
                            items:
                              type: string
                            type: array
                          options:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          searches:
                            items:
                              type: string
                            type: array
                        type: object
                      dnsPolicy:
                        type: string
                      enableServiceLinks:
                        type: boolean
                      ephemeralContainers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        required:
                                        - key
                                        - path
                                        - volumeName
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            minimum: 0.0
                                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                required:
                                - name
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                required:
                                - resourceName
                                - restartPolicy
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    minimum: 0.0
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    minimum: 0.0
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                    required:
                                    - operator
                                    type: object
                                required:
                                - action
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            targetContainerName:
                              type: string
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                required:
                                - devicePath
                                - name
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                required:
                                - mountPath
                                - name
                                type: object
                              type: array
                            workingDir:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      hostAliases:
                        items:
                          properties:
                            hostnames:
                              items:
                                type: string
                              type: array
                            ip:
                              type: string
                          required:
                          - ip
                          type: object
                        type: array
                      hostIPC:
                        type: boolean
                      hostNetwork:
                        type: boolean
                      hostPID:
                        type: boolean
                      hostUsers:
                        type: boolean
                      hostname:
                        type: string
                      hostnameOverride:
                        type: string
                      imagePullSecrets:
                        items:
                          properties:
                            name:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      initContainers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        required:
                                        - key
                                        - path
                                        - volumeName
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            minimum: 0.0
                                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                required:
                                - name
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                required:
                                - resourceName
                                - restartPolicy
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    minimum: 0.0
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    minimum: 0.0
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                    required:
                                    - operator
                                    type: object
                                required:
                                - action
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                required:
                                - devicePath
                                - name
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                required:
                                - mountPath
                                - name
                                type: object
                              type: array
                            workingDir:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      nodeName:
                        type: string
                      nodeSelector:
                        additionalProperties:
                          type: string
                        type: object
                      os:
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                      overhead:
                        additionalProperties:
                          minimum: 0.0
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        type: object
                      preemptionPolicy:
                        type: string
                      priority:
                        format: int32
                        type: integer
                      priorityClassName:
                        type: string
                      readinessGates:
                        items:
                          properties:
                            conditionType:
                              type: string
                          required:
                          - conditionType
                          type: object
                        type: array
                      resourceClaims:
                        items:
                          properties:
                            name:
                              type: string
                            resourceClaimName:
                              type: string
                            resourceClaimTemplateName:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      resources:
                        properties:
                          claims:
                            items:
                              properties:
                                name:
                                  type: string
                                request:
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          limits:
                            additionalProperties:
                              minimum: 0.0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                            type: object
                          requests:
                            additionalProperties:
                              minimum: 0.0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      restartPolicy:
                        type: string
                      runtimeClassName:
                        type: string
                      schedulerName:
                        type: string
                      schedulingGates:
                        items:
                          properties:
                            name:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      securityContext:
                        properties:
                          appArmorProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          fsGroup:
                            format: int64
                            type: integer
                          fsGroupChangePolicy:
                            type: string
                          runAsGroup:
                            format: int64
                            type: integer
                          runAsNonRoot:
                            type: boolean
                          runAsUser:
                            format: int64
                            type: integer
                          seLinuxChangePolicy:
                            type: string
                          seLinuxOptions:
                            properties:
                              level:
                                type: string
                              role:
                                type: string
                              type:
                                type: string
                              user:
                                type: string
                            type: object
                          seccompProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          supplementalGroups:
                            items:
                              format: int64
                              type: integer
                            type: array
                          supplementalGroupsPolicy:
                            type: string
                          sysctls:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            type: array
                          windowsOptions:
                            properties:
                              gmsaCredentialSpec:
                                type: string
                              gmsaCredentialSpecName:
                                type: string
                              hostProcess:
                                type: boolean
                              runAsUserName:
                                type: string
                            type: object
                        type: object
                      serviceAccount:
                        type: string
                      serviceAccountName:
                        type: string
                      setHostnameAsFQDN:
                        type: boolean
                      shareProcessNamespace:
                        type: boolean
                      subdomain:
                        type: string
                      terminationGracePeriodSeconds:
                        format: int64
                        type: integer
                      tolerations:
                        items:
                          properties:
                            effect:
                              type: string
                            key:
                              type: string
                            operator:
                              type: string
                            tolerationSeconds:
                              format: int64
                              type: integer
                            value:
                              type: string
                          type: object
                        type: array
                      topologySpreadConstraints:
                        items:
                          properties:
                            labelSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            maxSkew:
                              format: int32
                              type: integer
                            minDomains:
                              format: int32
                              type: integer
                            nodeAffinityPolicy:
                              type: string
                            nodeTaintsPolicy:
                              type: string
                            topologyKey:
                              type: string
                            whenUnsatisfiable:
                              type: string
                          required:
                          - maxSkew
                          - topologyKey
                          - whenUnsatisfiable
                          type: object
                        type: array
                      volumes:
                        items:
                          properties:
                            awsElasticBlockStore:
                              properties:
                                fsType:
                                  type: string
                                partition:
                                  format: int32
                                  type: integer
                                readOnly:
                                  type: boolean
                                volumeID:
                                  type: string
                              required:
                              - volumeID
                              type: object
                            azureDisk:
                              properties:
                                cachingMode:
                                  type: string
                                diskName:
                                  type: string
                                diskURI:
                                  type: string
                                fsType:
                                  type: string
                                kind:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - diskName
                              - diskURI
                              type: object
                            azureFile:
                              properties:
                                readOnly:
                                  type: boolean
                                secretName:
                                  type: string
                                shareName:
                                  type: string
                              required:
                              - secretName
                              - shareName
                              type: object
                            cephfs:
                              properties:
                                monitors:
                                  items:
                                    type: string
                                  type: array
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretFile:
                                  type: string
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                user:
                                  type: string
                              required:
                              - monitors
                              type: object
                            cinder:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                volumeID:
                                  type: string
                              required:
                              - volumeID
                              type: object
                            configMap:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                    required:
                                    - key
                                    - path
                                    type: object
                                  type: array
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - name
                              type: object
                            csi:
                              properties:
                                driver:
                                  type: string
                                fsType:
                                  type: string
                                nodePublishSecretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                readOnly:
                                  type: boolean
                                volumeAttributes:
                                  additionalProperties:
                                    type: string
                                  type: object
                              required:
                              - driver
                              type: object
                            downwardAPI:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            minimum: 0.0
                                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                    required:
                                    - path
                                    type: object
                                  type: array
                              type: object
                            emptyDir:
                              properties:
                                medium:
                                  type: string
                                sizeLimit:
                                  minimum: 0.0
                                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                              type: object
                            ephemeral:
                              properties:
                                volumeClaimTemplate:
                                  properties:
                                    metadata:
                                      properties:
                                        annotations:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        creationTimestamp:
                                          format: date-time
                                          type: string
                                        deletionGracePeriodSeconds:
                                          format: int64
                                          type: integer
                                        deletionTimestamp:
                                          format: date-time
                                          type: string
                                        finalizers:
                                          items:
                                            type: string
                                          type: array
                                        generateName:
                                          type: string
                                        generation:
                                          format: int64
                                          type: integer
                                        labels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        managedFields:
                                          items:
                                            properties:
                                              apiVersion:
                                                type: string
                                              fieldsType:
                                                type: string
                                              fieldsV1:
                                                type: object
                                              manager:
                                                type: string
                                              operation:
                                                type: string
                                              subresource:
                                                type: string
                                              time:
                                                format: date-time
                                                type: string
                                            type: object
                                          type: array
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                        ownerReferences:
                                          items:
                                            properties:
                                              apiVersion:
                                                type: string
                                              blockOwnerDeletion:
                                                type: boolean
                                              controller:
                                                type: boolean
                                              kind:
                                                type: string
                                              name:
                                                type: string
                                              uid:
                                                type: string
                                            required:
                                            - apiVersion
                                            - kind
                                            - name
                                            - uid
                                            type: object
                                          type: array
                                        resourceVersion:
                                          type: string
                                        selfLink:
                                          type: string
                                        uid:
                                          type: string
                                      type: object
                                    spec:
                                      properties:
                                        accessModes:
                                          items:
                                            type: string
                                          type: array
                                        dataSource:
                                          properties:
                                            apiGroup:
                                              type: string
                                            kind:
                                              type: string
                                            name:
                                              type: string
                                          required:
                                          - kind
                                          - name
                                          type: object
                                        dataSourceRef:
                                          properties:
                                            apiGroup:
                                              type: string
                                            kind:
                                              type: string
                                            name:
                                              type: string
                                            namespace:
                                              type: string
                                          required:
                                          - kind
                                          - name
                                          type: object
                                        resources:
                                          properties:
                                            limits:
                                              additionalProperties:
                                                minimum: 0.0
                                                pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                                x-kubernetes-int-or-string: true
                                              type: object
                                            requests:
                                              additionalProperties:
                                                minimum: 0.0
                                                pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                                x-kubernetes-int-or-string: true
                                              type: object
                                          type: object
                                        selector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        storageClassName:
                                          type: string
                                        volumeAttributesClassName:
                                          type: string
                                        volumeMode:
                                          type: string
                                        volumeName:
                                          type: string
                                      type: object
                                  required:
                                  - spec
                                  type: object
                              type: object
                            fc:
                              properties:
                                fsType:
                                  type: string
                                lun:
                                  format: int32
                                  type: integer
                                readOnly:
                                  type: boolean
                                targetWWNs:
                                  items:
                                    type: string
                                  type: array
                                wwids:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            flexVolume:
                              properties:
                                driver:
                                  type: string
                                fsType:
                                  type: string
                                options:
                                  additionalProperties:
                                    type: string
                                  type: object
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                              required:
                              - driver
                              type: object
                            flocker:
                              properties:
                                datasetName:
                                  type: string
                                datasetUUID:
                                  type: string
                              type: object
                            gcePersistentDisk:
                              properties:
                                fsType:
                                  type: string
                                partition:
                                  format: int32
                                  type: integer
                                pdName:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - pdName
                              type: object
                            gitRepo:
                              properties:
                                directory:
                                  type: string
                                repository:
                                  type: string
                                revision:
                                  type: string
                              required:
                              - repository
                              type: object
                            glusterfs:
                              properties:
                                endpoints:
                                  type: string
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - endpoints
                              - path
                              type: object
                            hostPath:
                              properties:
                                path:
                                  type: string
                                type:
                                  type: string
                              required:
                              - path
                              type: object
                            image:
                              properties:
                                pullPolicy:
                                  type: string
                                reference:
                                  type: string
                              type: object
                            iscsi:
                              properties:
                                chapAuthDiscovery:
                                  type: boolean
                                chapAuthSession:
                                  type: boolean
                                fsType:
                                  type: string
                                initiatorName:
                                  type: string
                                iqn:
                                  type: string
                                iscsiInterface:
                                  type: string
                                lun:
                                  format: int32
                                  type: integer
                                portals:
                                  items:
                                    type: string
                                  type: array
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                targetPortal:
                                  type: string
                              required:
                              - iqn
                              - lun
                              - targetPortal
                              type: object
                            name:
                              type: string
                            nfs:
                              properties:
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                                server:
                                  type: string
                              required:
                              - path
                              - server
                              type: object
                            persistentVolumeClaim:
                              properties:
                                claimName:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - claimName
                              type: object
                            photonPersistentDisk:
                              properties:
                                fsType:
                                  type: string
                                pdID:
                                  type: string
                              required:
                              - pdID
                              type: object
                            portworxVolume:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                volumeID:
                                  type: string
                              required:
                              - volumeID
                              type: object
                            projected:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                sources:
                                  items:
                                    properties:
                                      clusterTrustBundle:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          signerName:
                                            type: string
                                        required:
                                        - path
                                        type: object
                                      configMap:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - name
                                        type: object
                                      downwardAPI:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                fieldRef:
                                                  properties:
                                                    apiVersion:
                                                      type: string
                                                    fieldPath:
                                                      type: string
                                                  required:
                                                  - fieldPath
                                                  type: object
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                                resourceFieldRef:
                                                  properties:
                                                    containerName:
                                                      type: string
                                                    divisor:
                                                      minimum: 0.0
                                                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                                      x-kubernetes-int-or-string: true
                                                    resource:
                                                      type: string
                                                  required:
                                                  - resource
                                                  type: object
                                              required:
                                              - path
                                              type: object
                                            type: array
                                        type: object
                                      podCertificate:
                                        properties:
                                          certificateChainPath:
                                            type: string
                                          credentialBundlePath:
                                            type: string
                                          keyPath:
                                            type: string
                                          keyType:
                                            type: string
                                          maxExpirationSeconds:
                                            format: int32
                                            type: integer
                                          signerName:
                                            type: string
                                        required:
                                        - keyType
                                        - signerName
                                        type: object
                                      secret:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - name
                                        type: object
                                      serviceAccountToken:
                                        properties:
                                          audience:
                                            type: string
                                          expirationSeconds:
                                            format: int64
                                            type: integer
                                          path:
                                            type: string
                                        required:
                                        - path
                                        type: object
                                    type: object
                                  type: array
                              type: object
                            quobyte:
                              properties:
                                group:
                                  type: string
                                readOnly:
                                  type: boolean
                                registry:
                                  type: string
                                tenant:
                                  type: string
                                user:
                                  type: string
                                volume:
                                  type: string
                              required:
                              - registry
                              - volume
                              type: object
                            rbd:
                              properties:
                                fsType:
                                  type: string
                                image:
                                  type: string
                                keyring:
                                  type: string
                                monitors:
                                  items:
                                    type: string
                                  type: array
                                pool:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                user:
                                  type: string
                              required:
                              - image
                              - monitors
                              type: object
                            scaleIO:
                              properties:
                                fsType:
                                  type: string
                                gateway:
                                  type: string
                                protectionDomain:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                sslEnabled:
                                  type: boolean
                                storageMode:
                                  type: string
                                storagePool:
                                  type: string
                                system:
                                  type: string
                                volumeName:
                                  type: string
                              required:
                              - gateway
                              - secretRef
                              - system
                              type: object
                            secret:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                    required:
                                    - key
                                    - path
                                    type: object
                                  type: array
                                optional:
                                  type: boolean
                                secretName:
                                  type: string
                              type: object
                            storageos:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                volumeName:
                                  type: string
                                volumeNamespace:
                                  type: string
                              type: object
                            vsphereVolume:
                              properties:
                                fsType:
                                  type: string
                                storagePolicyID:
                                  type: string
                                storagePolicyName:
                                  type: string
                                volumePath:
                                  type: string
                              required:
                              - volumePath
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .containers
                      message: ask for GPUs with spec.gpus, and remove them from resources
                      rule: "!has(self.containers) || size(self.containers) == 0 || !has(self.containers[0].resources) || !has(self.containers[0].resources.limits) || !('nvidia.com/gpu' in self.containers[0].resources.limits)"
                    - fieldPath: .nodeName
                      message: "nodeName would bypass gang scheduling: use a nodeSelector instead"
                      rule: "!has(self.nodeName)"
                    - fieldPath: .schedulingGates
                      message: "workers are bound as soon as they are created: remove schedulingGates"
                      rule: "!has(self.schedulingGates)"
                    - fieldPath: .ephemeralContainers
                      message: "a pod cannot be created with ephemeralContainers: use kubectl debug on the running worker"
                      rule: "!has(self.ephemeralContainers)"
                    - fieldPath: .schedulerName
                      message: "workers are placed by the scheduler gpujob: remove schedulerName"
                      rule: "!has(self.schedulerName) || self.schedulerName == 'gpujob'"
                    - fieldPath: .restartPolicy
                      message: "a worker that restarts alone breaks its gang: remove restartPolicy or set it to Never"
                      rule: "!has(self.restartPolicy) || self.restartPolicy == 'Never'"
                type: object
              timeLimit:
                description: >-
                  How long an attempt may run from its binding, such as 2h. A job that states one
                  can start sooner, in the gaps before larger jobs.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: "not a duration: write 90s, 1h30m or 7d"
                  rule: self.matches('^([0-9]+([.][0-9]+)?(w|d|h|m|s|ms))+$')
                - message: "nothing can run in no time: state a longer limit, or none"
                  rule: "!self.matches('^[0.wdhms]+$')"
              topology:
                description: How close together the workers must be, in the levels of the cluster's topology.
                properties:
                  preferred:
                    description: The workers span as few domains of this level as they can.
                    maxLength: 63
                    minLength: 1
                    type: string
                  required:
                    description: All workers are in one domain of this level, or the job waits.
                    maxLength: 63
                    minLength: 1
                    type: string
                  segment:
                    description: Keeps each run of consecutive ranks in one domain.
                    properties:
                      size:
                        description: Workers in each segment. It must divide `workers`.
                        format: int32
                        maximum: 10000.0
                        minimum: 1.0
                        type: integer
                      within:
                        description: The level of the domain that holds a segment.
                        maxLength: 63
                        minLength: 1
                        type: string
                    required:
                    - size
                    - within
                    type: object
                type: object
              ttlAfterFinished:
                description: How long a finished job and its pods are kept, such as 7d. Defaults to for ever.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: "not a duration: write 90s, 1h30m or 7d"
                  rule: self.matches('^([0-9]+([.][0-9]+)?(w|d|h|m|s|ms))+$')
              workers:
                default: 1
                description: How many workers run. They start together or not at all. Defaults to 1.
                format: int32
                maximum: 10000.0
                minimum: 1.0
                type: integer
            type: object
            x-kubernetes-validations:
            - fieldPath: .image
              message: "a job needs an image: set spec.image"
              rule: >-
                has(self.image) || (has(self.template) && has(self.template.spec) &&
                has(self.template.spec.containers) && size(self.template.spec.containers) > 0 &&
                has(self.template.spec.containers[0].image)) || has(self.roles) && size(self.roles) > 0 &&
                self.roles.all(it, has(it.image))
            - fieldPath: .image
              message: "also set on the template's first container: remove one of the two"
              rule: "!has(self.image) || !(has(self.template) && has(self.template.spec) && has(self.template.spec.containers) && size(self.template.spec.containers) > 0 && has(self.template.spec.containers[0].image))"
            - fieldPath: .command
              message: "also set on the template's first container: remove one of the two"
              rule: "!has(self.command) || !(has(self.template) && has(self.template.spec) && has(self.template.spec.containers) && size(self.template.spec.containers) > 0 && has(self.template.spec.containers[0].command))"
            - fieldPath: .args
              message: "also set on the template's first container: remove one of the two"
              rule: "!has(self.args) || !(has(self.template) && has(self.template.spec) && has(self.template.spec.containers) && size(self.template.spec.containers) > 0 && has(self.template.spec.containers[0].args))"
            - fieldPath: .env
              message: "also set on the template's first container: remove one of the two"
              rule: "!has(self.env) || !(has(self.template) && has(self.template.spec) && has(self.template.spec.containers) && size(self.template.spec.containers) > 0 && has(self.template.spec.containers[0].env))"
            - fieldPath: .resources
              message: "also set on the template's first container: remove one of the two"
              rule: "!has(self.resources) || !(has(self.template) && has(self.template.spec) && has(self.template.spec.containers) && size(self.template.spec.containers) > 0 && has(self.template.spec.containers[0].resources))"
            - fieldPath: .gpuTypes
              message: "a job with gpus: 0 gets no GPU of any type: remove gpuTypes or ask for a GPU"
              rule: self.gpus > 0 || !has(self.gpuTypes) || size(self.gpuTypes) == 0
            - fieldPath: .topology.segment.size
              message: "the segment size must divide spec.workers: change one of the two"
              rule: >-
                has(self.roles) || !has(self.topology) || !has(self.topology.segment) ||
                self.topology.segment.size < 1 || self.workers % self.topology.segment.size == 0
            - fieldPath: .minWorkers
              message: "the segment size must divide spec.minWorkers: change one of the two"
              rule: "!has(self.minWorkers) || has(self.roles) || !has(self.topology) || !has(self.topology.segment) || self.topology.segment.size < 1 || self.minWorkers % self.topology.segment.size == 0"
            - fieldPath: .minWorkers
              message: "minWorkers must be from 1 to spec.workers: change one of the two"
              rule: "!has(self.minWorkers) || self.minWorkers <= self.workers"
            - fieldPath: .share
              message: "a share is part of one card: set gpus to 1, or remove share"
              rule: "!has(self.share) || self.gpus == 1"
            - fieldPath: .completesWith
              message: "no role has this name: name one of spec.roles"
              rule: "!has(self.completesWith) || has(self.framework) && self.framework == 'MPI' || has(self.roles) && self.roles.exists(it, it.name == self.completesWith)"
            - fieldPath: .array
              message: "a sweep's indexes cannot be added, changed or removed: submit another job"
              rule: >-
                has(self.array) == has(oldSelf.array) && (!has(self.array) ||
                self.array.indexes == oldSelf.array.indexes)
          status:
            description: What has become of the job. Only the operator writes it.
            properties:
              array:
                description: How far a sweep has come.
                properties:
                  created:
                    description: The indexes whose jobs have been created. None is created twice.
                    type: string
                  failed:
                    description: The indexes whose jobs have failed, or were deleted before they had finished.
                    type: string
                  running:
                    default: 0
                    description: How many jobs have a place on nodes.
                    format: int32
                    minimum: 0.0
                    type: integer
                  succeeded:
                    description: The indexes whose jobs have succeeded.
                    type: string
                type: object
              attempt:
                description: The number of the latest attempt, from 1. Each placement starts a new one.
                format: int32
                minimum: 0.0
                type: integer
              completionTime:
                description: When the job succeeded or failed.
                format: date-time
                type: string
              conditions:
                description: >-
                  Admitted (the job has a place for every worker), Ready (all workers are ready),
                  Suspended, Preempted (who displaced it), Overstayed (when it went to the back of
                  its queue), and at the end Complete, or Failed and Stalled.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              decidingRanks:
                description: >-
                  The ranks whose success is the latest attempt's, such as 0-1, if it does not
                  take all of them.
                type: string
              expectedStart:
                description: >-
                  When a waiting job should start, if the time limits of running jobs make that
                  known.
                format: date-time
                type: string
              failedNodes:
                description: >-
                  The nodes on which a worker has lately failed first. It is emptied once the job
                  runs well elsewhere.
                items:
                  description: A node on which a job's worker has failed before any other of its attempt.
                  properties:
                    avoided:
                      description: Whether the job keeps off it.
                      type: boolean
                    failures:
                      description: How many attempts have failed there.
                      format: int32
                      minimum: 0.0
                      type: integer
                    generation:
                      description: >-
                        The job's generation then. After an edit, a good run elsewhere says nothing
                        against the node.
                      format: int64
                      type: integer
                    node:
                      description: Its name.
                      type: string
                    ranForSeconds:
                      description: How many seconds that attempt had run.
                      format: int32
                      minimum: 0.0
                      type: integer
                    restarts:
                      description: >-
                        How many restarts those have spent. They are given back if the node turns out
                        to be at fault.
                      format: int32
                      minimum: 0.0
                      type: integer
                    time:
                      description: When the latest did.
                      format: date-time
                      type: string
                  required:
                  - failures
                  - generation
                  - node
                  - ranForSeconds
                  - restarts
                  type: object
                type: array
              firstStartTime:
                description: >-
                  When its first attempt in this room was bound, if it has since restarted in
                  place. Its queue's maxTimeLimit and minRuntime count from then. A job that waits has
                  none.
                format: date-time
                type: string
              forecast:
                description: >-
                  What other namespaces' jobs mean for a waiting job. It is renewed at a limited
                  rate.
                properties:
                  othersAhead:
                    default: 0
                    description: >-
                      How many other workloads are ahead of it in its queue, apart from its own
                      namespace's GpuJobs.
                    format: int32
                    minimum: 0.0
                    type: integer
                  start:
                    description: >-
                      When it starts, if running jobs take their whole time limits and no new job
                      goes before it.
                    format: date-time
                    type: string
                type: object
              lastFailure:
                description: The worker that failed first, in the latest attempt in which one did.
                properties:
                  attempt:
                    description: The attempt that it belonged to.
                    format: int32
                    minimum: 0.0
                    type: integer
                  exitCode:
                    description: Its exit code, or that of the init container that failed.
                    format: int32
                    type: integer
                  message:
                    description: >-
                      What happened, with its termination message or else the end of its log, line by
                      line.
                    type: string
                  node:
                    description: The node that it ran on.
                    type: string
                  rank:
                    description: Its rank.
                    format: int32
                    minimum: 0.0
                    type: integer
                required:
                - attempt
                - message
                - node
                - rank
                type: object
              maxTimeLimit:
                description: >-
                  The maxTimeLimit of its queue when this attempt was admitted. Later changes to
                  the queue do not reach it.
                maxLength: 32
                type: string
              message:
                description: Why the job waits, how far it is, or how it ended.
                type: string
              metDependencies:
                description: >-
                  The jobs of spec.after that have ended as required. They count even once they
                  are deleted.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              pastAttempts:
                description: The last five attempts that were cut short, oldest first.
                items:
                  description: An attempt that was cut short.
                  properties:
                    attempt:
                      description: Its number.
                      format: int32
                      minimum: 0.0
                      type: integer
                    endTime:
                      description: When it ended.
                      format: date-time
                      type: string
                    message:
                      description: Why it ended, in words for people.
                      type: string
                    nodes:
                      description: Its first few nodes.
                      type: string
                    reason:
                      description: Why it ended, as one word such as Preempted or WorkerFailed.
                      type: string
                    startTime:
                      description: When its workers were bound, if that was recorded.
                      format: date-time
                      type: string
                  required:
                  - attempt
                  - message
                  - nodes
                  type: object
                type: array
              phase:
                default: Pending
                description: >-
                  Pending until every worker has started, then Running, then Succeeded or Failed.
                  A job whose workers are replaced is Pending again; a finished job never runs
                  again.
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                type: string
              placement:
                description: "The operator's record of where the workers go. It is opaque: read the pods instead."
                type: string
              preemptible:
                description: >-
                  Whether this attempt may be preempted. It stays true if the spec is edited to
                  say otherwise and the queue's guarantee has no room for the job.
                type: boolean
              preemptions:
                description: >-
                  How often the job has been preempted. A job that has been is spared where
                  another will do. Shrinking an elastic job does not count.
                format: int32
                minimum: 0.0
                type: integer
              priority:
                description: The priority that the job has from a PriorityClass, if it states none.
                format: int32
                type: integer
              queue:
                description: The queue that the job waits in or is charged to.
                type: string
              reservation:
                description: >-
                  The operator's record of the nodes that are kept or being freed for a waiting
                  job. It is opaque.
                type: string
              restarts:
                description: How many of spec.maxRestarts are spent.
                format: int32
                minimum: 0.0
                type: integer
              startTime:
                description: When the workers of the latest attempt were bound.
                format: date-time
                type: string
              succeededRanks:
                description: >-
                  The ranks that had succeeded when the latest attempt lost its place, such as
                  0-3,7. Should the others turn out to have succeeded too, so has the job.
                type: string
              workers:
                description: >-
                  How many workers the latest attempt has. An elastic job's may be fewer than the
                  spec's.
                format: int32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: GpuJob
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: gpuqueues.gpucloud.dev
spec:
  group: gpucloud.dev
  names:
    kind: GpuQueue
    plural: gpuqueues
    shortNames:
    - gq
    singular: gpuqueue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.parent
      name: Parent
      type: string
    - jsonPath: .spec.guarantee.gpu
      name: Guarantee
      type: string
    - jsonPath: .spec.limit.gpu
      name: Limit
      type: string
    - jsonPath: .status.usage.gpu
      name: Used
      type: string
    - jsonPath: .status.borrowed.gpu
      name: Borrowed
      type: string
    - jsonPath: .status.runningJobs
      name: Running
      type: integer
    - jsonPath: .status.waitingJobs
      name: Waiting
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A share of the cluster, in a tree of such shares. Jobs go into the leaves.
        properties:
          spec:
            description: >-
              What a team is guaranteed, what it may borrow, and who belongs to it. Amounts
              are keyed by `gpu`, by `gpu/TYPE` or by the name of another resource. With
              `@CLASS`, as in `gpu@spot`, a key counts only on that class of the GpuTopology's nodes.
              Write a fraction as 500m or in quotes.
            properties:
              guarantee:
                additionalProperties:
                  maxLength: 32
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: >-
                  What its jobs can always have. It is lent while idle and reclaimed on demand. A
                  parent without one has the sum of its children's.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: "quota counts gpu, gpu/TYPE, cpu, memory, ephemeral-storage, pods, hugepages-SIZE and DOMAIN/NAME: use one of these, with @CLASS for a class of nodes"
                  rule: >-
                    self.all(name, name in ['gpu', 'cpu', 'memory', 'ephemeral-storage', 'pods'] ||
                    name.startsWith('hugepages-') || name.contains('/') ||
                    name.matches('^(gpu|cpu|memory|ephemeral-storage|pods)@'))
                - message: "cards and their parts are counted as gpu or gpu/TYPE: use one of these"
                  rule: "!('nvidia.com/gpu' in self)"
              lendingLimit:
                additionalProperties:
                  maxLength: 32
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: The most of its idle guarantee that others may borrow. Defaults to all of it.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: "quota counts gpu, gpu/TYPE, cpu, memory, ephemeral-storage, pods, hugepages-SIZE and DOMAIN/NAME: use one of these, with @CLASS for a class of nodes"
                  rule: >-
                    self.all(name, name in ['gpu', 'cpu', 'memory', 'ephemeral-storage', 'pods'] ||
                    name.startsWith('hugepages-') || name.contains('/') ||
                    name.matches('^(gpu|cpu|memory|ephemeral-storage|pods)@'))
                - message: "cards and their parts are counted as gpu or gpu/TYPE: use one of these"
                  rule: "!('nvidia.com/gpu' in self)"
              limit:
                additionalProperties:
                  maxLength: 32
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: The most that its jobs hold together. A resource that is not named is unlimited.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: "quota counts gpu, gpu/TYPE, cpu, memory, ephemeral-storage, pods, hugepages-SIZE and DOMAIN/NAME: use one of these, with @CLASS for a class of nodes"
                  rule: >-
                    self.all(name, name in ['gpu', 'cpu', 'memory', 'ephemeral-storage', 'pods'] ||
                    name.startsWith('hugepages-') || name.contains('/') ||
                    name.matches('^(gpu|cpu|memory|ephemeral-storage|pods)@'))
                - message: "cards and their parts are counted as gpu or gpu/TYPE: use one of these"
                  rule: "!('nvidia.com/gpu' in self)"
              maxPriority:
                description: "The highest priority of its jobs: a higher priority counts as this. The lowest of the queue's and its ancestors' applies. Defaults to no bound."
                format: int32
                type: integer
              maxTimeLimit:
                description: >-
                  The longest timeLimit that a job may state, such as 3d, and the limit of jobs
                  that state none.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: "not a duration: write 90s, 1h30m or 7d"
                  rule: self.matches('^([0-9]+([.][0-9]+)?(w|d|h|m|s|ms))+$')
                - message: "nothing can run in no time: state a longer limit, or none"
                  rule: "!self.matches('^[0.wdhms]+$')"
              minRuntime:
                description: >-
                  Its jobs are not preempted until they have run this long, such as 10m. Defaults
                  to 0s.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: "not a duration: write 90s, 1h30m or 7d"
                  rule: self.matches('^([0-9]+([.][0-9]+)?(w|d|h|m|s|ms))+$')
              namespaceSelector:
                description: Namespaces that may submit to it, besides those in `namespaces`.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              namespaces:
                description: >-
                  The namespaces that may submit to it. Without this and namespaceSelector, all
                  may.
                items:
                  maxLength: 63
                  minLength: 1
                  type: string
                maxItems: 1000
                type: array
              parent:
                description: >-
                  The queue whose share this one divides with its siblings. The restrictions of
                  every ancestor apply too. Defaults to the whole cluster.
                maxLength: 63
                minLength: 1
                type: string
              suspend:
                default: false
                description: Starts nothing new. Running jobs go on.
                type: boolean
              weight:
                default: 1
                description: >-
                  Its part of the surplus, against its siblings' weights. Defaults to 1; with 0
                  it gets only what no one else wants.
                format: int32
                maximum: 1000000.0
                minimum: 0.0
                type: integer
            type: object
            x-kubernetes-validations:
            - fieldPath: .guarantee
              message: "the guarantee is above the limit: lower it, or raise the limit"
              rule: "!has(self.guarantee) || !has(self.limit) || ['gpu', 'cpu', 'memory', 'ephemeral-storage', 'pods'].all(name, !(name in self.guarantee) || !(name in self.limit) || !quantity(string(self.guarantee[name])).isGreaterThan(quantity(string(self.limit[name]))))"
            - fieldPath: .lendingLimit
              message: "a queue lends only from its guarantee: keep lendingLimit within it"
              rule: "!has(self.lendingLimit) || !has(self.guarantee) || ['gpu', 'cpu', 'memory', 'ephemeral-storage', 'pods'].all(name, !(name in self.lendingLimit) || !(name in self.guarantee) || !quantity(string(self.lendingLimit[name])).isGreaterThan(quantity(string(self.guarantee[name]))))"
          status:
            description: >-
              What the queue and those below it hold and wait for. Only the operator writes
              it.
            properties:
              borrowed:
                additionalProperties:
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: The part of that beyond its guarantee, which others can reclaim.
                type: object
              conditions:
                description: Ready (the queue is sound, and has its place in the tree) and Suspended.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fairShare:
                additionalProperties:
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: "What it is due at the present demand: its guarantee and its weighted part of the surplus."
                type: object
              message:
                description: What is wrong with the queue, if anything.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              recentUse:
                description: Its recent use, which counts against it when surplus is handed out.
                properties:
                  at:
                    description: When it was taken.
                    format: date-time
                    type: string
                  average:
                    additionalProperties:
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    default: {}
                    description: The average of each resource.
                    type: object
                required:
                - at
                type: object
              runningJobs:
                default: 0
                description: Jobs that have a place.
                format: int32
                minimum: 0.0
                type: integer
              usage:
                additionalProperties:
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: What its jobs hold.
                type: object
              waitingJobs:
                default: 0
                description: Jobs that wait for one.
                format: int32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: GpuQueue
        type: object
        x-kubernetes-validations:
        - message: "pods name their queue in a label: use a name of 1 to 63 characters"
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: gputopologies.gpucloud.dev
spec:
  group: gpucloud.dev
  names:
    kind: GpuTopology
    plural: gputopologies
    singular: gputopology
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.levels[0].name
      name: Widest
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          The node labels that describe a cluster's network and its classes of nodes.
          There is one, named default; without it, well-known labels are used.
        properties:
          spec:
            description: >-
              The levels of the cluster's network, the classes of its nodes, and the signs of
              sick ones.
            properties:
              health:
                description: >-
                  Signs of a fault on a node, beside those that are known by default. For each
                  condition, label or taint the first rule that matches counts, and it overrides what
                  is known.
                items:
                  description: A condition, label or taint that tells of a fault on a node.
                  properties:
                    condition:
                      description: The type of a node condition.
                      maxLength: 317
                      minLength: 1
                      type: string
                    label:
                      description: The key of a node label.
                      maxLength: 317
                      minLength: 1
                      type: string
                    severity:
                      description: >-
                        With Avoid the node takes no new pods. With Fatal its gangs are also moved.
                        Ignore turns off a sign that is known by default.
                      enum:
                      - Ignore
                      - Avoid
                      - Fatal
                      type: string
                    status:
                      description: "The status in which that condition tells of a fault: \"True\", which is the default, \"False\" or \"Unknown\"."
                      maxLength: 7
                      pattern: ^(True|False|Unknown)$
                      type: string
                    taint:
                      description: The key of a taint on a node or on a DRA device.
                      maxLength: 317
                      minLength: 1
                      type: string
                    value:
                      description: The value of that label or taint. Without it, any value tells of a fault.
                      maxLength: 63
                      type: string
                  required:
                  - severity
                  type: object
                  x-kubernetes-validations:
                  - message: name exactly one of condition, label and taint
                    rule: "[has(self.condition), has(self.label), has(self.taint)].exists_one(it, it)"
                  - fieldPath: .status
                    message: "only a condition has a status: for a label or a taint, write value"
                    rule: "!has(self.status) || has(self.condition)"
                  - fieldPath: .value
                    message: "a condition has no value: write status"
                    rule: "!has(self.value) || !has(self.condition)"
                maxItems: 128
                type: array
              levels:
                default: []
                description: >-
                  The levels, widest first. The level `host` always follows them. A topology that
                  lists only nodeClasses or health keeps the well-known levels.
                items:
                  description: One level of the network, such as a block or a rack.
                  properties:
                    label:
                      description: The node label whose value names a node's domain at this level.
                      maxLength: 317
                      minLength: 1
                      type: string
                    name:
                      description: What jobs call this level.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - label
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .name
                    message: "host always follows the last level: remove it from the list"
                    rule: self.name != 'host'
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              nodeClasses:
                description: >-
                  The classes of nodes that a GpuQueue can name, as in `gpu@spot`. A node is in
                  the first that matches, or in none.
                items:
                  description: Nodes that quota counts apart from others, such as spot or reserved ones.
                  properties:
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: The labels that a node must all have. Without any, every node matches.
                      maxProperties: 32
                      type: object
                    name:
                      description: "What queues call this class: lower-case letters, digits and inner hyphens."
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: GpuTopology
        type: object
        x-kubernetes-validations:
        - message: "a cluster has one GpuTopology: name it default"
          rule: self.metadata.name == 'default'
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: gpuaccounts.gpucloud.dev
spec:
  group: gpucloud.dev
  names:
    kind: GpuAccount
    plural: gpuaccounts
    singular: gpuaccount
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.queue
      name: Queue
      type: string
    - jsonPath: .spec.day
      name: Day
      type: string
    - jsonPath: .spec.until
      name: Until
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: One queue's use of GPUs on one day. `gpuctl report` adds these up.
        properties:
          spec:
            description: >-
              What the workloads of one queue used on one day, in UTC. Only the operator
              writes it.
            properties:
              borrowedByHour:
                default: []
                description: The GPU-milliseconds beyond the queue's guarantee in each hour.
                items:
                  format: int64
                  type: integer
                type: array
              day:
                description: The day, such as 2027-01-31.
                type: string
              entries:
                default: []
                description: >-
                  One entry for each namespace, user and GPU type. Past 1,000, further namespaces
                  and users are both written as (others).
                items:
                  description: What one user had of one GPU type in one namespace.
                  properties:
                    borrowed:
                      description: GPU-milliseconds beyond the queue's guarantee.
                      format: int64
                      type: integer
                    guaranteed:
                      description: GPU-milliseconds within the queue's guarantee.
                      format: int64
                      type: integer
                    lostToFailure:
                      description: GPU-milliseconds whose work the failure of a worker or a node undid on this day.
                      format: int64
                      type: integer
                    lostToPreemption:
                      description: >-
                        GPU-milliseconds, of this day or earlier ones, whose work an eviction undid on
                        this day.
                      format: int64
                      type: integer
                    namespace:
                      description: The namespace of the workloads.
                      type: string
                    starts:
                      description: How often a workload left the pending queue and started.
                      format: int64
                      type: integer
                    type:
                      description: The type of the GPUs, or their vendor where a node names no type.
                      type: string
                    user:
                      default: ""
                      description: Who submitted the workloads. It is empty where that was not recorded.
                      type: string
                    waitSeconds:
                      description: How long the workloads that started had waited, in all.
                      format: int64
                      type: integer
                  required:
                  - namespace
                  - type
                  type: object
                type: array
              guaranteedByHour:
                default: []
                description: The GPU-milliseconds within the queue's guarantee in each hour, from midnight.
                items:
                  format: int64
                  type: integer
                type: array
              queue:
                description: The queue that was charged.
                type: string
              until:
                description: All of the queue's use before this time is counted, and none after it.
                format: date-time
                type: string
            required:
            - day
            - queue
            - until
            type: object
        required:
        - spec
        title: GpuAccount
        type: object
    served: true
    storage: true

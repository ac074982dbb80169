# The gang preempts on the type that is taken, and its samplers count towards the limit on theirs.
apiVersion: v1
kind: Node
metadata: {name: learn, labels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: sample, labels: {nvidia.com/gpu.product: NVIDIA-L40S}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: default}
spec: {limit: {gpu/L40S: 2}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: low, annotations: {test.gpucloud.dev/attempts: 0-60 Preempted}}
spec: {image: train, gpuTypes: [H100], priority: -1}
---
apiVersion: v1
kind: Pod
metadata:
  name: learner
  labels: {gpucloud.dev/gang: rl}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner-1, uid: u, controller: true}]
  annotations:
    gpucloud.dev/gang-size: '2'
    sim.gpucloud.dev/submit-at: 60s
    test.gpucloud.dev/attempts: 60-
    test.gpucloud.dev/nodes: learn sample
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other, resources: {limits: {nvidia.com/gpu: 8}}}]
  nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
---
apiVersion: v1
kind: Pod
metadata:
  name: sampler
  labels: {gpucloud.dev/gang: rl}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner-1, uid: u, controller: true}]
  annotations: {gpucloud.dev/gang-size: '2'}
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other, resources: {limits: {nvidia.com/gpu: 2}}}]
  nodeSelector: {nvidia.com/gpu.product: NVIDIA-L40S}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: more
  annotations:
    sim.gpucloud.dev/submit-at: 120s
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: OverQuota
spec: {image: train, gpuTypes: [L40S], priority: -1}

# One sibling names only memory and the other only GPUs. The memory that the owner needs does not make
# it a borrower.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: department}
spec: {guarantee: {gpu: 4, memory: 128Gi}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: data}
spec: {parent: department, guarantee: {memory: 128Gi}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: models}
spec: {parent: department, guarantee: {gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: data
  annotations:
    test.gpucloud.dev/attempts: "1 of 0-; 3 of 0-120 Preempted"
spec: {image: train, queue: data, gpus: 1, resources: {requests: {memory: 16Gi}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: models
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "120-"
spec: {image: train, queue: models, gpus: 3, resources: {requests: {memory: 64Gi}}}

# A guarantee of any type is no right to the type that another queue is guaranteed, even for a job that
# takes no other. That job does not take it back.
apiVersion: v1
kind: Node
metadata: {name: h200, labels: {nvidia.com/gpu.product: NVIDIA-H200}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: l4, labels: {nvidia.com/gpu.product: NVIDIA-L4}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: typed}
spec: {guarantee: {gpu/H200: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: any}
spec: {guarantee: {gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: choosy
  annotations:
    test.gpucloud.dev/attempts: "0-600 Preempted"
spec: {image: train, queue: any, gpus: 4, gpuTypes: [H200]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: typed
  annotations:
    sim.gpucloud.dev/submit-at: 10m
    test.gpucloud.dev/attempts: "600-"
spec: {image: train, queue: typed, gpus: 3, gpuTypes: [H200]}

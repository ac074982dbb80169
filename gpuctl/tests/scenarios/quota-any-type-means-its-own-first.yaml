# Each job takes any type, and gets the one that its queue is guaranteed. Only a job beyond the
# guarantee borrows another.
apiVersion: v1
kind: Node
metadata: {name: h200, labels: {nvidia.com/gpu.product: NVIDIA-H200}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: a100, labels: {nvidia.com/gpu.product: NVIDIA-A100}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: l4, labels: {nvidia.com/gpu.product: NVIDIA-L4}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {guarantee: {gpu/A100: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: h}
spec: {guarantee: {gpu/H200: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: l}
spec: {guarantee: {gpu/L4: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: l
  annotations:
    test.gpucloud.dev/attempts: "0-"
    test.gpucloud.dev/nodes: "l4"
spec: {image: train, queue: l, gpus: 3}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: h
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "60-"
    test.gpucloud.dev/nodes: "h200"
spec: {image: train, queue: h, gpus: 3}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: beyond
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "120-180 Preempted"
    test.gpucloud.dev/nodes: "a100"
spec: {image: train, queue: l, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: a
  annotations:
    sim.gpucloud.dev/submit-at: 3m
    test.gpucloud.dev/attempts: "180-"
    test.gpucloud.dev/nodes: "a100"
spec: {image: train, queue: a, gpus: 3}

# Nobody borrows, and no node is whole. The job that has least to lose moves, and starts again at once.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 6}}
---
apiVersion: v1
kind: Node
metadata: {name: n2, annotations: {sim.gpucloud.dev/up-at: 20m}}
status: {allocatable: {nvidia.com/gpu: 6}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: scattered}
spec: {guarantee: {gpu: 6}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: whole}
spec: {guarantee: {gpu: 6}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: old
  annotations:
    test.gpucloud.dev/attempts: "0-"
    test.gpucloud.dev/nodes: "n1"
spec: {image: train, queue: scattered, gpus: 3}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: brief
  annotations:
    sim.gpucloud.dev/runs-for: 30m
    test.gpucloud.dev/attempts: "0-1800 Succeeded"
spec: {image: train, queue: whole, gpus: 3}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: young
  annotations:
    sim.gpucloud.dev/submit-at: 25m
    test.gpucloud.dev/attempts: "1500-3600 Preempted, 3600-"
    test.gpucloud.dev/nodes: "n2, n1"
spec: {image: train, queue: scattered, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: whole
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "3600-"
    test.gpucloud.dev/nodes: "n2"
spec: {image: train, queue: whole, gpus: 6}

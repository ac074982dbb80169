# A sibling's job that stops on another node keeps the parent's limit full for half an hour, not a week.
# One that stops under another queue is in nobody's way, and takes its time.
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {nvidia.com/gpu.product: A100}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata:
  name: n2
  labels: {nvidia.com/gpu.product: H100}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata:
  name: n3
  labels: {nvidia.com/gpu.product: L4}
status: {allocatable: {nvidia.com/gpu: 1}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: parent}
spec: {guarantee: {gpu: 8}, limit: {gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {parent: parent, guarantee: {gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {parent: parent}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: other}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: hog
  annotations:
    sim.gpucloud.dev/stops-in: 7d
    test.gpucloud.dev/attempts: "0-2400 TimedOut"
spec: {image: train, queue: b, gpus: 8, gpuTypes: [A100], timeLimit: 10m, template: {spec: {terminationGracePeriodSeconds: 604800}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: aside
  annotations:
    sim.gpucloud.dev/stops-in: 1h
    test.gpucloud.dev/attempts: "0-4200 TimedOut"
spec: {image: train, queue: other, gpus: 1, gpuTypes: [L4], timeLimit: 10m, template: {spec: {terminationGracePeriodSeconds: 604800}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owner
  annotations:
    sim.gpucloud.dev/submit-at: 20m
    test.gpucloud.dev/attempts: "2400-"
spec: {image: train, queue: a, gpus: 8, gpuTypes: [H100]}

# A borrower that comes while the moved job stops does not start in its new place, only to be evicted.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata:
  name: n2
  annotations: {sim.gpucloud.dev/up-at: 1m}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {guarantee: {gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {guarantee: {gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: guest}
spec: {weight: 1}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: old
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, queue: a, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: brief
  annotations:
    sim.gpucloud.dev/runs-for: 5m
    test.gpucloud.dev/attempts: "0-300 Succeeded"
spec: {image: train, queue: b, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: moved
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    sim.gpucloud.dev/stops-in: 30s
    test.gpucloud.dev/attempts: "120-3630 Preempted, 3630-"
spec: {image: train, queue: a, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: whole
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "3630-"
spec: {image: train, queue: b, gpus: 8}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: guest
  annotations:
    sim.gpucloud.dev/submit-at: 1h5s
    sim.gpucloud.dev/stops-in: 30s
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: guest, gpus: 4}

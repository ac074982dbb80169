# Its victim takes all of the half hour that it gets to stop, and another node is free after ten minutes.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: n2}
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
kind: GpuJob
metadata:
  name: short
  annotations:
    sim.gpucloud.dev/runs-for: 10m
    test.gpucloud.dev/attempts: "0-600 Succeeded"
spec: {image: train, queue: b, gpus: 8, preemptible: false}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: slow
  annotations:
    sim.gpucloud.dev/stops-in: 1h
    test.gpucloud.dev/attempts: "0-2100 Preempted, 2100-"
spec: {image: train, queue: b, gpus: 8, template: {spec: {terminationGracePeriodSeconds: 3600}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: claimant
  annotations:
    sim.gpucloud.dev/submit-at: 5m
    test.gpucloud.dev/attempts: "600-"
spec: {image: train, queue: a, gpus: 8}

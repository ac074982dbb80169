# One card of twelve is never lent, so the job that needs all twelve can never run. Nothing drains for
# it.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: n2}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: n3}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: keeper}
spec: {guarantee: {gpu: 1}, lendingLimit: {gpu: 0}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: lab}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: running
  annotations:
    sim.gpucloud.dev/runs-for: 2h
    test.gpucloud.dev/attempts: "0-7200 Succeeded"
spec: {image: train, queue: lab, gpus: 3}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: everything
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: lab, workers: 3, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: later
  annotations:
    sim.gpucloud.dev/submit-at: 50m
    test.gpucloud.dev/attempts: "2 of 3000-"
spec: {image: train, queue: lab, gpus: 4}

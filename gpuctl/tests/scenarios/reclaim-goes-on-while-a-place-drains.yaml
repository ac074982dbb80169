# A gang drains the whole cluster and may never start. That does not keep a third queue from its
# share, after the usual 5h30m.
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
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: c}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: b
  annotations:
    test.gpucloud.dev/attempts: "3 of 0-; 1 of 0-23400 Preempted"
spec: {image: train, queue: b, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: gang
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: a, gpus: 8, workers: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: c
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "23400-"
spec: {image: train, queue: c}

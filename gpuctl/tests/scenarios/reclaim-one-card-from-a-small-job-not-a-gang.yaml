# The gang is the youngest, and its queue borrows most. One card still costs less from the small job.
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
apiVersion: v1
kind: Node
metadata: {name: n4}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: owner}
spec: {guarantee: {gpu: 1}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: wide}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: narrow}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small
  annotations:
    test.gpucloud.dev/attempts: "3 of 0-; 1 of 0-3600 Preempted"
spec: {image: train, queue: narrow, gpus: 1}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: gang
  annotations:
    sim.gpucloud.dev/submit-at: 30m
    test.gpucloud.dev/attempts: "1800-"
spec: {image: train, queue: wide, workers: 3, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owner
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "3600-"
spec: {image: train, queue: owner, gpus: 1}

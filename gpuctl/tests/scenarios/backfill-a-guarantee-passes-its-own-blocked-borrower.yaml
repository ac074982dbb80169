# The gang waits for another queue's guaranteed job, which has no time limit. Its own queue's guarantee is
# not kept idle meanwhile.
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
  name: other
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, queue: b, gpus: 1}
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
  name: borrower
  annotations:
    sim.gpucloud.dev/submit-at: 30m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: a, gpus: 3, workers: 3}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "3600-"
spec: {image: train, queue: a, gpus: 4}

# A victim could take ten minutes to stop, and a time limit frees a node in three. Nobody is evicted.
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
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: owner}
spec: {guarantee: {gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: steady}
spec: {guarantee: {gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: guest}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: guest
  annotations:
    sim.gpucloud.dev/stops-in: 10m
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, queue: guest, gpus: 4, template: {spec: {terminationGracePeriodSeconds: 600}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: limited
  annotations:
    test.gpucloud.dev/attempts: "0-3780 TimedOut"
spec: {image: train, queue: steady, gpus: 4, timeLimit: 63m}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owner
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "3780-"
spec: {image: train, queue: owner, gpus: 4}

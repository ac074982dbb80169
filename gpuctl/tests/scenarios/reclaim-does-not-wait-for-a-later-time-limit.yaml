# The time limit frees a node only after the victim's ten minutes of grace, so the victim goes.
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
    test.gpucloud.dev/attempts: "0-4200 Preempted, 4500-"
spec: {image: train, queue: guest, gpus: 4, template: {spec: {terminationGracePeriodSeconds: 600}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: limited
  annotations:
    test.gpucloud.dev/attempts: "0-4500 TimedOut"
spec: {image: train, queue: steady, gpus: 4, timeLimit: 75m}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owner
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "4200-"
spec: {image: train, queue: owner, gpus: 4}

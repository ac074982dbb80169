# A grace period of a week adds half an hour to a queue's maxTimeLimit, though nobody may preempt.
apiVersion: v1
kind: Node
metadata:
  name: n1
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {maxTimeLimit: 1h}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: hog
  annotations:
    sim.gpucloud.dev/stops-in: 7d
    test.gpucloud.dev/attempts: "0-5400 TimedOut"
spec: {image: train, queue: a, gpus: 8, template: {spec: {terminationGracePeriodSeconds: 604800}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: next
  annotations:
    sim.gpucloud.dev/submit-at: 20m
    sim.gpucloud.dev/runs-for: 10m
    test.gpucloud.dev/attempts: "5400-6000 Succeeded"
spec: {image: train, queue: a, gpus: 8}

# With 8 cards and equal weights, a gang of 4 evicts two gangs of 2 after 5h30m, and there it rests.
apiVersion: v1
kind: Node
metadata: {name: n1}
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
kind: GpuJob
metadata:
  name: a
  annotations:
    test.gpucloud.dev/attempts: "2 of 0-; 2 of 0-19860 Preempted"
spec: {image: train, queue: a, workers: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: four
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "19860-"
spec: {image: train, queue: b, workers: 4}

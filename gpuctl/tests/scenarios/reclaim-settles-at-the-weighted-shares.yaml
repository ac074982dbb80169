# A queue that came late gets its guarantee at once, its weighted share after 5h30m, and no more.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 100}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {guarantee: {gpu: 10}, weight: 3}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {guarantee: {gpu: 10}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: a
  annotations:
    test.gpucloud.dev/attempts: "70 of 0-; 10 of 0-60 Preempted; 20 of 0-19860 Preempted"
spec: {image: train, queue: a}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: b
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "10 of 60-; 20 of 19860-; 70 of never"
spec: {image: train, queue: b}

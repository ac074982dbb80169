# The jobs that have all the surplus are twenty hours old when the imbalance has lasted 5h30m. It is
# evened out all the same.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 6}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: early}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: late}
spec: {weight: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: early
  annotations:
    test.gpucloud.dev/attempts: "2 of 0-; 4 of 0-72000 Preempted"
spec: {image: train, queue: early, gpus: 1}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: late
  annotations:
    sim.gpucloud.dev/submit-at: 14h30m
    test.gpucloud.dev/attempts: "4 of 72000-; 2 of never"
spec: {image: train, queue: late, gpus: 1}

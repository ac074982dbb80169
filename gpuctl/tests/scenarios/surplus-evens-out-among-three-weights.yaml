# With weights of 1, 2 and 3 the twelve cards end as 2, 4 and 6. The latecomers even out together, 5h30m after
# the first came, and nothing is evicted twice.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 12}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: one}
spec: {weight: 1}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: two}
spec: {weight: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: three}
spec: {weight: 3}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: one
  annotations:
    test.gpucloud.dev/attempts: "1 of 0-; 5 of 0-23400 Preempted"
spec: {image: train, queue: one, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: two
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "2 of 23400-"
spec: {image: train, queue: two, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: three
  annotations:
    sim.gpucloud.dev/submit-at: 2h
    test.gpucloud.dev/attempts: "3 of 23400-"
spec: {image: train, queue: three, gpus: 2}

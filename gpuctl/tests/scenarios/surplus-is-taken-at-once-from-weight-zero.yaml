# A queue of weight 0 has only what nobody else wants, so another borrower does not wait for it.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 6}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: scavenger}
spec: {weight: 0}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: lab}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: scavenger
  annotations:
    test.gpucloud.dev/attempts: "1 of 0-; 2 of 0-600 Preempted"
spec: {image: train, queue: scavenger, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: lab
  annotations:
    sim.gpucloud.dev/submit-at: 10m
    test.gpucloud.dev/attempts: "600-"
spec: {image: train, queue: lab, gpus: 4}

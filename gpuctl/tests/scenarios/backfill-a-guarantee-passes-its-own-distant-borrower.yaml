# The large job would borrow, and its start is 30 days off. Its queue's guarantee is not idle until then.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {guarantee: {gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {guarantee: {gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: b1
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, queue: b, gpus: 4, timeLimit: 30d}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: big
  annotations:
    sim.gpucloud.dev/submit-at: 60s
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: a, gpus: 8}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small
  annotations:
    sim.gpucloud.dev/submit-at: 1200s
    test.gpucloud.dev/attempts: "1200-"
spec: {image: train, queue: a, gpus: 4}

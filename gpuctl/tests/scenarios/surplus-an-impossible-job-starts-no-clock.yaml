# A job that can never run has waited for days. Its queue's next job still waits 5h30m before it evens out.
apiVersion: v1
kind: Node
metadata: {name: n1, labels: {nvidia.com/gpu.product: H100}}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: n2, labels: {nvidia.com/gpu.product: H100}}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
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
  name: a0
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, queue: a, gpus: 8}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: a1
  annotations:
    test.gpucloud.dev/attempts: "0-279000 Preempted"
spec: {image: train, queue: a, gpus: 8}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: b0
  annotations:
    sim.gpucloud.dev/submit-at: 259200s
    test.gpucloud.dev/attempts: "279000-"
spec: {image: train, queue: b, gpus: 8}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: never
  annotations:
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: b, gpus: 1, gpuTypes: [T4]}

# The elastic job starts at a size that leaves the large job its quota, and does not grow beyond that.
apiVersion: v1
kind: Node
metadata: {name: n0}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: n2}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: n3}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {limit: {gpu: 16}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: x
  annotations:
    sim.gpucloud.dev/runs-for: 3600s
    test.gpucloud.dev/attempts: "0-3600 Succeeded"
spec: {image: train, queue: a, gpus: 8, timeLimit: 1h}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: big
  annotations:
    sim.gpucloud.dev/submit-at: 10s
    test.gpucloud.dev/attempts: "3600-"
spec: {image: train, queue: a, gpus: 4, workers: 3}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: el
  annotations:
    sim.gpucloud.dev/submit-at: 1200s
    test.gpucloud.dev/attempts: "1200-3600 Resized, 3600-"
spec: {image: train, queue: a, gpus: 1, workers: 8, minWorkers: 1}

# The gang reserves the reserved node and one spot node, which is all that its limit allows. A job with no
# time limit may not take that spot quota first.
apiVersion: gpucloud.dev/v1
kind: GpuTopology
metadata: {name: default}
spec:
  nodeClasses:
    - {name: spot, matchLabels: {capacity: spot}}
    - {name: reserved}
---
apiVersion: v1
kind: Node
metadata: {name: reserved-1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-1, labels: {capacity: spot}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-2, labels: {capacity: spot}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {limit: {gpu@spot: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {limit: {gpu@spot: 0}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: running
  annotations:
    sim.gpucloud.dev/runs-for: 1h
    test.gpucloud.dev/attempts: "0-3600 Succeeded"
    test.gpucloud.dev/nodes: "reserved-1"
spec: {image: train, queue: b, gpus: 8, timeLimit: 2h}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: gang
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "3600-"
spec: {image: train, queue: a, gpus: 8, workers: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: later
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: a, gpus: 8}

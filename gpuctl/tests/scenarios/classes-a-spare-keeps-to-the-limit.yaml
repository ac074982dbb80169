# A gang loses two reserved nodes. The limit allows it one spot spare, so it takes the reserved one too.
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
metadata:
  name: reserved-2
  annotations:
    sim.gpucloud.dev/down-at: 1h
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata:
  name: reserved-3
  annotations:
    sim.gpucloud.dev/down-at: 1h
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
apiVersion: v1
kind: Node
metadata:
  name: spare
  annotations:
    sim.gpucloud.dev/up-at: 30m
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {limit: {gpu@spot: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: gang
  annotations:
    test.gpucloud.dev/attempts: "0-3600 NodeLost, 3600-"
    test.gpucloud.dev/nodes: "reserved-1 reserved-2 reserved-3, reserved-1 spare spot-1"
spec: {image: train, queue: a, gpus: 8, workers: 3}

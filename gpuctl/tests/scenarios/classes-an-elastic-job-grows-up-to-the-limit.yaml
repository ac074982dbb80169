# The job starts with the reserved node and what the limit allows of the spot one. It grows onto the
# reserved node that comes later, and no further.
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
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata:
  name: reserved-2
  annotations:
    sim.gpucloud.dev/up-at: 1h
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-1, labels: {capacity: spot}}
status: {allocatable: {nvidia.com/gpu: 16}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {limit: {gpu@spot: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: elastic
  annotations:
    test.gpucloud.dev/attempts: "0-3600 Resized, 3600-"
    test.gpucloud.dev/nodes: "reserved-1 spot-1 spot-1, reserved-1 spot-1 spot-1 reserved-2"
spec: {image: train, queue: a, gpus: 4, minWorkers: 1, workers: 8}

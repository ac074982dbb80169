# The urgent gang needs a spot node too. One is free, but the limit permits it only in place of the low job
# on the other. The job on the small node is not in its way.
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
metadata: {name: reserved-2}
status: {allocatable: {nvidia.com/gpu: 2}}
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
kind: GpuJob
metadata:
  name: small
  annotations:
    test.gpucloud.dev/attempts: "0-"
    test.gpucloud.dev/nodes: "reserved-2"
spec: {image: train, queue: a, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: low
  annotations:
    test.gpucloud.dev/attempts: "0-600 Preempted"
spec: {image: train, queue: a, gpus: 8, template: {spec: {nodeSelector: {capacity: spot}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: urgent
  annotations:
    sim.gpucloud.dev/submit-at: 10m
    test.gpucloud.dev/attempts: "600-"
spec: {image: train, queue: a, gpus: 8, workers: 2, priority: 1}

# The gang needs three nodes in one zone, of which only one may be spot. Zone a is the tighter fit, but has
# too few others. Zones are a well-known level, which a GpuTopology with no levels keeps.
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
metadata: {name: reserved-1, labels: {topology.kubernetes.io/zone: a}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-1, labels: {capacity: spot, topology.kubernetes.io/zone: a}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-2, labels: {capacity: spot, topology.kubernetes.io/zone: a}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-3, labels: {capacity: spot, topology.kubernetes.io/zone: b}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-4, labels: {capacity: spot, topology.kubernetes.io/zone: b}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: reserved-2, labels: {topology.kubernetes.io/zone: b}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: reserved-3, labels: {topology.kubernetes.io/zone: b}}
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
    test.gpucloud.dev/attempts: "0-"
    test.gpucloud.dev/nodes: "reserved-2 reserved-3 spot-3"
spec: {image: train, queue: a, gpus: 8, workers: 3, topology: {required: zone}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: next
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "never"
    test.gpucloud.dev/waits: "OverQuota: needs 16 gpu@spot; queue a is limited to 8 and uses 8"
spec: {image: train, queue: a, gpus: 8, workers: 2}

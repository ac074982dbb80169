# The gang stays in one zone, and takes the one that has its preferred node.
apiVersion: v1
kind: Node
metadata: {name: e1, labels: {topology.kubernetes.io/zone: east}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: e2, labels: {topology.kubernetes.io/zone: east}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: w1, labels: {topology.kubernetes.io/zone: west, cache: warm}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: w2, labels: {topology.kubernetes.io/zone: west}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: x1, labels: {topology.kubernetes.io/zone: north, cache: warm}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: train, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: w1 w2}}
spec:
  image: train
  gpus: 8
  workers: 2
  topology: {preferred: zone}
  template:
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 50, preference: {matchExpressions: [{key: cache, operator: In, values: [warm]}]}}

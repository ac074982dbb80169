# With its sibling's borrowing the department passes its guarantee. The leaf's own guarantee is good
# against the outsider all the same, and the sibling's nodes are of no use to it.
apiVersion: v1
kind: Node
metadata: {name: large}
status: {allocatable: {nvidia.com/gpu: 6}}
---
apiVersion: v1
kind: Node
metadata: {name: small1}
status: {allocatable: {nvidia.com/gpu: 2}}
---
apiVersion: v1
kind: Node
metadata: {name: small2}
status: {allocatable: {nvidia.com/gpu: 2}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: department}
spec: {guarantee: {gpu: 6}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: owner}
spec: {parent: department, guarantee: {gpu: 6}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: sibling}
spec: {parent: department}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: outsider}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: outsider
  annotations:
    test.gpucloud.dev/attempts: "0-900 Preempted"
spec: {image: train, queue: outsider, gpus: 6}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: sibling
  annotations:
    test.gpucloud.dev/attempts: "2 of 0-"
spec: {image: train, queue: sibling, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owner
  annotations:
    sim.gpucloud.dev/submit-at: 15m
    test.gpucloud.dev/attempts: "900-"
spec: {image: train, queue: owner, gpus: 5}

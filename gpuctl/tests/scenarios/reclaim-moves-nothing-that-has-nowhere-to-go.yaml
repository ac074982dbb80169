# The guarantees add up, but the job in the way fits no other node. It is not evicted.
apiVersion: v1
kind: Node
metadata: {name: large}
status: {allocatable: {nvidia.com/gpu: 8}}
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
metadata: {name: settled}
spec: {guarantee: {gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: whole}
spec: {guarantee: {gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: settled
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, queue: settled, gpus: 3}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: whole
  annotations:
    sim.gpucloud.dev/submit-at: 10m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: whole, gpus: 8}

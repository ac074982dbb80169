# Any key may have a class. The limit on spot H100s leaves the spot L4s open, up to that on pods.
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
metadata: {name: spot-h100, labels: {capacity: spot, nvidia.com/gpu.product: NVIDIA-H100}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-l4, labels: {capacity: spot, nvidia.com/gpu.product: NVIDIA-L4}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {limit: {gpu/H100@spot: 2, pods@spot: 3}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: h100
  annotations:
    test.gpucloud.dev/attempts: "1 of 0-; 1 of never"
    test.gpucloud.dev/waits: "needs 2 gpu/H100@spot"
spec: {image: train, queue: a, gpus: 2, gpuTypes: [H100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: l4
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "2 of 60-; 1 of never"
    test.gpucloud.dev/waits: "needs 1 pods@spot"
spec: {image: train, queue: a, gpus: 2, gpuTypes: [L4]}

# A card that is both an H100 and reserved counts once, so the queue is guaranteed 4 cards, which must be
# reserved H100s.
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
metadata: {name: reserved-h100, labels: {nvidia.com/gpu.product: NVIDIA-H100}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-h100, labels: {capacity: spot, nvidia.com/gpu.product: NVIDIA-H100}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: reserved-l4, labels: {nvidia.com/gpu.product: NVIDIA-L4}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {guarantee: {gpu/H100: 4, gpu@reserved: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: spot
  annotations:
    test.gpucloud.dev/attempts: "never"
    test.gpucloud.dev/waits: "within a guarantee"
spec: {image: train, queue: a, preemptible: false, template: {spec: {nodeSelector: {capacity: spot}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: l4
  annotations:
    test.gpucloud.dev/attempts: "never"
    test.gpucloud.dev/waits: "within a guarantee"
spec: {image: train, queue: a, preemptible: false, gpuTypes: [L4]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: covered
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "60-"
    test.gpucloud.dev/nodes: "reserved-h100"
spec: {image: train, queue: a, preemptible: false, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: beyond
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "never"
    test.gpucloud.dev/waits: "within a guarantee"
spec: {image: train, queue: a, preemptible: false}

# The only other node is outside the class that j3's queue is guaranteed, so j3 is not moved there for j2.
apiVersion: gpucloud.dev/v1
kind: GpuTopology
metadata: {name: default}
spec: {nodeClasses: [{name: spot, matchLabels: {cap: spot}}, {name: reserved}]}
---
apiVersion: v1
kind: Node
metadata: {name: n0, labels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-40GB}}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: n1, labels: {cap: spot, nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {guarantee: {gpu/A100: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {weight: 1}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b1}
spec: {parent: b, weight: 3, guarantee: {gpu/H100: 3}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b2}
spec: {parent: b, weight: 0, guarantee: {gpu@reserved: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b3}
spec: {parent: b, weight: 0, guarantee: {gpu@reserved: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: j2
  annotations:
    sim.gpucloud.dev/submit-at: 36s
    sim.gpucloud.dev/stops-in: 30s
    test.gpucloud.dev/attempts: "never"
spec: {image: train, gpus: 2, queue: a, priority: 2, resources: {requests: {cpu: 32}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: j3
  annotations:
    sim.gpucloud.dev/stops-in: 20s
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 4, queue: b3, workers: 2, priority: 0, minWorkers: 1, resources: {requests: {cpu: 48}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: j6
  annotations:
    sim.gpucloud.dev/stops-in: 30s
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 0, queue: b1, workers: 4, priority: 0, resources: {requests: {cpu: 16}}}

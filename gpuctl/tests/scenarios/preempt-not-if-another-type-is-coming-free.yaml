# The job on the last type has timed out, and is gone in 15 s. Any victim could take 30.
apiVersion: v1
kind: Node
metadata: {name: h200, labels: {nvidia.com/gpu.product: NVIDIA-H200}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: a100, labels: {nvidia.com/gpu.product: NVIDIA-A100}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: l4, labels: {nvidia.com/gpu.product: NVIDIA-L4}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: h200
  annotations:
    sim.gpucloud.dev/stops-in: 30s
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 4, gpuTypes: [H200]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: a100
  annotations:
    sim.gpucloud.dev/stops-in: 30s
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 4, gpuTypes: [A100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: ending
  annotations:
    sim.gpucloud.dev/stops-in: 20s
    test.gpucloud.dev/attempts: "0-1220 TimedOut"
spec: {image: train, gpus: 4, gpuTypes: [L4], timeLimit: 20m}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: urgent
  annotations:
    sim.gpucloud.dev/submit-at: 20m5s
    test.gpucloud.dev/attempts: "1220-"
    test.gpucloud.dev/nodes: "l4"
spec: {image: train, gpus: 4, gpuTypes: [H200, A100, L4], priority: 2}

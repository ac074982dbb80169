# The urgent job takes three types. The youngest victim is on the one that it lists last.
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
  name: oldest
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 4, gpuTypes: [H200]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: older
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "3600-"
spec: {image: train, gpus: 4, gpuTypes: [A100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: young
  annotations:
    sim.gpucloud.dev/submit-at: 4h50m
    test.gpucloud.dev/attempts: "17400-18000 Preempted"
spec: {image: train, gpus: 4, gpuTypes: [L4]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: urgent
  annotations:
    sim.gpucloud.dev/submit-at: 5h
    test.gpucloud.dev/attempts: "18000-"
    test.gpucloud.dev/nodes: "l4"
spec: {image: train, gpus: 4, gpuTypes: [H200, A100, L4], priority: 2}

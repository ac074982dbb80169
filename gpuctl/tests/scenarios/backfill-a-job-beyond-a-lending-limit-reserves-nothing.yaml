# Queue c lends no A100, so the job that needs all of them can never run, and holds nobody up.
apiVersion: v1
kind: Node
metadata: {name: n0, labels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: n1, labels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-40GB}}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: n2, labels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-40GB}}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: c}
spec: {lendingLimit: {gpu/A100: 0}, guarantee: {gpu/A100: 2}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: first
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 8, queue: c}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: impossible
  annotations:
    sim.gpucloud.dev/submit-at: 5s
    test.gpucloud.dev/attempts: "never"
spec: {image: train, gpus: 8, queue: b, workers: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small
  annotations:
    sim.gpucloud.dev/submit-at: 1800s
    test.gpucloud.dev/attempts: "1800-"
spec: {image: train, gpus: 4, queue: a, gpuTypes: [A100]}

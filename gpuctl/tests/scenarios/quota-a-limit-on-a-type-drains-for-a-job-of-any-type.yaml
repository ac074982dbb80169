# The large job takes any type, but only the H100 node is large enough.
apiVersion: v1
kind: Node
metadata: {name: n0, labels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 16}}
---
apiVersion: v1
kind: Node
metadata: {name: n1, labels: {nvidia.com/gpu.product: NVIDIA-L40S}}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {limit: {gpu/H100: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: large
  annotations:
    sim.gpucloud.dev/submit-at: 30s
    sim.gpucloud.dev/runs-for: 600s
    test.gpucloud.dev/attempts: "1250-1850 Succeeded"
spec: {image: train, gpus: 8, queue: a}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s0
  annotations:
    sim.gpucloud.dev/runs-for: 650s
    test.gpucloud.dev/attempts: "0-650 Succeeded"
spec: {image: train, gpus: 2, queue: a, gpuTypes: [H100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s1
  annotations:
    sim.gpucloud.dev/submit-at: 300s
    sim.gpucloud.dev/runs-for: 650s
    test.gpucloud.dev/attempts: "300-950 Succeeded"
spec: {image: train, gpus: 2, queue: a, gpuTypes: [H100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s2
  annotations:
    sim.gpucloud.dev/submit-at: 600s
    sim.gpucloud.dev/runs-for: 650s
    test.gpucloud.dev/attempts: "600-1250 Succeeded"
spec: {image: train, gpus: 2, queue: a, gpuTypes: [H100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s3
  annotations:
    sim.gpucloud.dev/submit-at: 900s
    sim.gpucloud.dev/runs-for: 650s
    test.gpucloud.dev/attempts: "1850-2500 Succeeded"
spec: {image: train, gpus: 2, queue: a, gpuTypes: [H100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s4
  annotations:
    sim.gpucloud.dev/submit-at: 1200s
    sim.gpucloud.dev/runs-for: 650s
    test.gpucloud.dev/attempts: "1850-2500 Succeeded"
spec: {image: train, gpus: 2, queue: a, gpuTypes: [H100]}

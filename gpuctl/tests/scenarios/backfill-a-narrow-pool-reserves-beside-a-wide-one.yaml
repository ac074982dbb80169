# The job that takes any type drains the H100 node for ever. The A100 job still gets a reservation.
apiVersion: v1
kind: Node
metadata: {name: h, labels: {nvidia.com/gpu.product: H100}}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: a, labels: {nvidia.com/gpu.product: A100}}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: forever
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, queue: a, gpus: 1, gpuTypes: [H100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: any8
  annotations:
    sim.gpucloud.dev/runs-for: 600s
    sim.gpucloud.dev/submit-at: 100s
    test.gpucloud.dev/attempts: "2100-2700 Succeeded"
spec: {image: train, queue: a, gpus: 8}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: a100x8
  annotations:
    sim.gpucloud.dev/submit-at: 200s
    sim.gpucloud.dev/runs-for: 600s
    test.gpucloud.dev/attempts: "2700-3300 Succeeded"
spec: {image: train, queue: a, gpus: 8, gpuTypes: [A100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s0
  annotations:
    sim.gpucloud.dev/runs-for: 1500s
    test.gpucloud.dev/attempts: "0-1500 Succeeded"
spec: {image: train, queue: a, gpus: 2, gpuTypes: [A100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s1
  annotations:
    sim.gpucloud.dev/submit-at: 600s
    sim.gpucloud.dev/runs-for: 1500s
    test.gpucloud.dev/attempts: "600-2100 Succeeded"
spec: {image: train, queue: a, gpus: 2, gpuTypes: [A100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s2
  annotations:
    sim.gpucloud.dev/submit-at: 1200s
    sim.gpucloud.dev/runs-for: 1500s
    test.gpucloud.dev/attempts: "3300-4800 Succeeded"
spec: {image: train, queue: a, gpus: 2, gpuTypes: [A100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s3
  annotations:
    sim.gpucloud.dev/submit-at: 1800s
    sim.gpucloud.dev/runs-for: 1500s
    test.gpucloud.dev/attempts: "3300-4800 Succeeded"
spec: {image: train, queue: a, gpus: 2, gpuTypes: [A100]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s-first
  annotations:
    sim.gpucloud.dev/runs-for: 700s
    test.gpucloud.dev/attempts: "0-700 Succeeded"
spec: {image: train, queue: a, gpus: 2, gpuTypes: [A100]}

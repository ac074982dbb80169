# An older job that fits no node does not take the place of the one that the limit drains for.
apiVersion: v1
kind: Node
metadata: {name: n0}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 16}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {limit: {gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: never
  annotations:
    sim.gpucloud.dev/submit-at: 1s
    test.gpucloud.dev/attempts: "never"
spec: {image: train, gpus: 5, queue: a, resources: {requests: {cpu: 200}}}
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
spec: {image: train, gpus: 2, queue: a}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s1
  annotations:
    sim.gpucloud.dev/submit-at: 300s
    sim.gpucloud.dev/runs-for: 650s
    test.gpucloud.dev/attempts: "300-950 Succeeded"
spec: {image: train, gpus: 2, queue: a}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s2
  annotations:
    sim.gpucloud.dev/submit-at: 600s
    sim.gpucloud.dev/runs-for: 650s
    test.gpucloud.dev/attempts: "600-1250 Succeeded"
spec: {image: train, gpus: 2, queue: a}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s3
  annotations:
    sim.gpucloud.dev/submit-at: 900s
    sim.gpucloud.dev/runs-for: 650s
    test.gpucloud.dev/attempts: "1850-2500 Succeeded"
spec: {image: train, gpus: 2, queue: a}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s4
  annotations:
    sim.gpucloud.dev/submit-at: 1200s
    sim.gpucloud.dev/runs-for: 650s
    test.gpucloud.dev/attempts: "1850-2500 Succeeded"
spec: {image: train, gpus: 2, queue: a}

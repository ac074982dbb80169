# Only the large node will do, and a job inside its guarantee is on it. That job has room elsewhere once
# a borrower has gone.
apiVersion: v1
kind: Node
metadata: {name: large}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: small, annotations: {sim.gpucloud.dev/up-at: 1m}}
status: {allocatable: {nvidia.com/gpu: 4}}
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
kind: GpuQueue
metadata: {name: guest}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: settled
  annotations:
    test.gpucloud.dev/attempts: "0-600 Preempted, 600-"
    test.gpucloud.dev/nodes: "large, small"
spec: {image: train, queue: settled, gpus: 3}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: brief
  annotations:
    sim.gpucloud.dev/runs-for: 5m
    test.gpucloud.dev/attempts: "0-300 Succeeded"
spec: {image: train, queue: whole, gpus: 5}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: guest
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "120-600 Preempted"
    test.gpucloud.dev/nodes: "small"
spec: {image: train, queue: guest, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: whole
  annotations:
    sim.gpucloud.dev/submit-at: 10m
    test.gpucloud.dev/attempts: "600-"
    test.gpucloud.dev/nodes: "large"
spec: {image: train, queue: whole, gpus: 8}

# Two jobs ask for the same, but only one has room elsewhere once the preemptor has its node.
# The other victim, which is within its guarantee too, does not get that room first.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: n2, annotations: {sim.gpucloud.dev/up-at: 60s}}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {guarantee: {gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {guarantee: {gpu: 12}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: b-low
  annotations:
    test.gpucloud.dev/attempts: "0-3600 Preempted"
spec: {image: train, queue: b, gpus: 4, priority: 0}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: mover
  annotations:
    test.gpucloud.dev/attempts: "0-3600 Preempted, 3600-"
spec: {image: train, queue: a, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: stuck
  annotations:
    sim.gpucloud.dev/submit-at: 120s
    test.gpucloud.dev/attempts: "120-"
spec: {image: train, queue: a, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: whole
  annotations:
    sim.gpucloud.dev/submit-at: 3600s
    test.gpucloud.dev/attempts: "3600-"
spec: {image: train, queue: b, gpus: 8, priority: 5}

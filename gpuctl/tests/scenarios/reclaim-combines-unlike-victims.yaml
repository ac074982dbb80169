# The owner needs cards, cores and memory, which three jobs hold in turn. Each of two queues may lose
# only some of its cards before it is down to its guarantee, so the cheapest job of one must be passed
# over.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {cpu: 64, memory: 256Gi, nvidia.com/gpu: 12}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: owner}
spec: {guarantee: {gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {guarantee: {gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {guarantee: {gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: cores
  annotations:
    test.gpucloud.dev/attempts: "0-3600 Preempted"
spec: {image: train, queue: a, gpus: 2, resources: {requests: {cpu: 50, memory: 4Gi}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: memory
  annotations:
    test.gpucloud.dev/attempts: "0-3600 Preempted"
spec: {image: train, queue: b, gpus: 2, resources: {requests: {cpu: 1, memory: 200Gi}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: a-cheap
  annotations:
    sim.gpucloud.dev/submit-at: 50m
    test.gpucloud.dev/attempts: "2 of 3000-"
spec: {image: train, queue: a, gpus: 2, resources: {requests: {cpu: 1, memory: 4Gi}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: b-cheap
  annotations:
    sim.gpucloud.dev/submit-at: 50m
    test.gpucloud.dev/attempts: "2 of 3000-"
spec: {image: train, queue: b, gpus: 2, resources: {requests: {cpu: 1, memory: 4Gi}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owner
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "3600-"
spec: {image: train, queue: owner, gpus: 4, resources: {requests: {cpu: 40, memory: 150Gi}}}

# The old job loses ten minutes at most, and the young one would lose an hour. The old one resumes with
# 4h of its 6h done.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: owner}
spec: {guarantee: {gpu: 2}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: guest}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: saves
  annotations:
    sim.gpucloud.dev/runs-for: 6h
    test.gpucloud.dev/attempts: "0-14700 Preempted, 15300-22500 Succeeded"
spec: {image: train, queue: guest, gpus: 2, checkpointInterval: 10m}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: young
  annotations:
    sim.gpucloud.dev/submit-at: 3h5m
    test.gpucloud.dev/attempts: "11100-"
spec: {image: train, queue: guest, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owner
  annotations:
    sim.gpucloud.dev/submit-at: 4h5m
    sim.gpucloud.dev/runs-for: 10m
    test.gpucloud.dev/attempts: "14700-15300 Succeeded"
spec: {image: train, queue: owner, gpus: 2}

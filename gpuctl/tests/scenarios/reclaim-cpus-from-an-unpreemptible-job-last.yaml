# No guarantee backs a job without GPUs here, so being unpreemptible only makes it the last to go. The
# first owner gets by with the preemptible job's cores, though that has more to lose. The second cannot.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {cpu: 40, nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: owner}
spec: {guarantee: {gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: etl}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: plain
  annotations:
    test.gpucloud.dev/attempts: "0-3600 Preempted"
spec: {image: train, queue: etl, gpus: 0, resources: {requests: {cpu: 20}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: pinned
  annotations:
    sim.gpucloud.dev/submit-at: 50m
    test.gpucloud.dev/attempts: "3000-7200 Preempted"
spec: {image: train, queue: etl, gpus: 0, resources: {requests: {cpu: 20}}, preemptible: false}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: first
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "3600-"
spec: {image: train, queue: owner, gpus: 2, resources: {requests: {cpu: 16}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: second
  annotations:
    sim.gpucloud.dev/submit-at: 2h
    test.gpucloud.dev/attempts: "7200-"
spec: {image: train, queue: owner, gpus: 2, resources: {requests: {cpu: 16}}}

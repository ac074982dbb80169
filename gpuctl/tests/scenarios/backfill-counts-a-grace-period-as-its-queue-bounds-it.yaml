# The reservation expects `hog` gone after an hour and a half, not a week, so `long` may not backfill.
# `short` may, since its own grace period counts as half an hour too.
apiVersion: v1
kind: Node
metadata:
  name: n1
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {maxTimeLimit: 1h}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: hog
  annotations:
    sim.gpucloud.dev/stops-in: 7d
    test.gpucloud.dev/attempts: "0-5400 TimedOut"
spec: {image: train, queue: a, gpus: 4, template: {spec: {terminationGracePeriodSeconds: 604800}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: whole
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    sim.gpucloud.dev/runs-for: 10m
    test.gpucloud.dev/attempts: "5400-6000 Succeeded"
spec: {image: train, queue: b, gpus: 8}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: long
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    sim.gpucloud.dev/runs-for: 3h
    test.gpucloud.dev/attempts: "6000-16800 Succeeded"
spec: {image: train, queue: b, gpus: 4, timeLimit: 3h}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: short
  annotations:
    sim.gpucloud.dev/submit-at: 3m
    sim.gpucloud.dev/runs-for: 10m
    test.gpucloud.dev/attempts: "180-780 Succeeded"
spec: {image: train, queue: a, gpus: 4, timeLimit: 20m, template: {spec: {terminationGracePeriodSeconds: 604800}}}

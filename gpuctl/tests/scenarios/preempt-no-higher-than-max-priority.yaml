# Priorities above 10 count as 10, so 1000 neither displaces 10 nor passes an earlier 11. It still
# displaces 9.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: team}
spec: {maxPriority: 10}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: ten
  annotations:
    sim.gpucloud.dev/runs-for: 1h
    test.gpucloud.dev/attempts: "0-3600 Succeeded"
spec: {image: train, queue: team, gpus: 2, priority: 10}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: nine
  annotations:
    test.gpucloud.dev/attempts: "0-60 Preempted"
spec: {image: train, queue: team, gpus: 2, priority: 9}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: five-hundred
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "60-"
spec: {image: train, queue: team, gpus: 2, priority: 500}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: eleven
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "3600-"
spec: {image: train, queue: team, gpus: 2, priority: 11}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: thousand
  annotations:
    sim.gpucloud.dev/submit-at: 3m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: team, gpus: 2, priority: 1000}

# A victim that asks for a week gets half an hour. One that needs less takes only that.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: n2}
status: {allocatable: {nvidia.com/gpu: 2}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: large}
spec: {guarantee: {gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: small}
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
  name: stubborn
  annotations:
    sim.gpucloud.dev/stops-in: 7d
    test.gpucloud.dev/attempts: "0-2100 Preempted"
spec: {image: train, queue: guest, gpus: 4, template: {spec: {terminationGracePeriodSeconds: 604800}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: slow
  annotations:
    sim.gpucloud.dev/stops-in: 12m
    test.gpucloud.dev/attempts: "0-1320 Preempted"
spec: {image: train, queue: guest, gpus: 2, template: {spec: {terminationGracePeriodSeconds: 604800}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: large
  annotations:
    sim.gpucloud.dev/submit-at: 5m
    test.gpucloud.dev/attempts: "2100-"
spec: {image: train, queue: large, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small
  annotations:
    sim.gpucloud.dev/submit-at: 10m
    test.gpucloud.dev/attempts: "1320-"
spec: {image: train, queue: small, gpus: 2}

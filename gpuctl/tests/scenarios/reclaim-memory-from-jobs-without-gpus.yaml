# Only memory is short: 16Gi are free and 100Gi are needed, so two jobs of 60Gi go.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {cpu: 48, memory: 256Gi, nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: owner}
spec: {guarantee: {gpu: 2}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: etl}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: cache
  annotations:
    test.gpucloud.dev/attempts: "2 of 0-; 2 of 0-420 Preempted"
spec: {image: train, queue: etl, gpus: 0, resources: {requests: {memory: 60Gi}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: train
  annotations:
    sim.gpucloud.dev/submit-at: 7m
    test.gpucloud.dev/attempts: "420-"
spec: {image: train, queue: owner, gpus: 2, resources: {requests: {memory: 100Gi}}}

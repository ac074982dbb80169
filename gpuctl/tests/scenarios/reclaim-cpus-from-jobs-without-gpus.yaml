# The cards are idle but every core is taken. Twenty cores cost three jobs of eight.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {cpu: 48, nvidia.com/gpu: 4}}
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
  name: etl
  annotations:
    test.gpucloud.dev/attempts: "3 of 0-; 3 of 0-300 Preempted"
spec: {image: train, queue: etl, gpus: 0, resources: {requests: {cpu: 8}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: train
  annotations:
    sim.gpucloud.dev/submit-at: 5m
    test.gpucloud.dev/attempts: "300-"
spec: {image: train, queue: owner, gpus: 4, resources: {requests: {cpu: 20}}}

# Readers share the disk, and the writer waits for them.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: reads
  annotations: {sim.gpucloud.dev/runs-for: 60s, test.gpucloud.dev/attempts: 2 of 0-60 Succeeded}
spec:
  image: train
  template: {spec: {volumes: [{name: data, gcePersistentDisk: {pdName: corpus, readOnly: true}}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: writes, annotations: {test.gpucloud.dev/attempts: 60-}}
spec: {image: train, template: {spec: {volumes: [{name: data, gcePersistentDisk: {pdName: corpus}}]}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: late
  annotations:
    sim.gpucloud.dev/submit-at: 120s
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: its disk corpus
spec:
  image: train
  template: {spec: {volumes: [{name: data, gcePersistentDisk: {pdName: corpus, readOnly: true}}]}}

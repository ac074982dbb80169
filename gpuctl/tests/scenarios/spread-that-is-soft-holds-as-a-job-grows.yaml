# Three nodes come up, and each gets one of the new workers.
apiVersion: v1
kind: Node
metadata: {name: n0, labels: {kubernetes.io/hostname: n0}}
status: {allocatable: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: Node
metadata: {name: n1, labels: {kubernetes.io/hostname: n1}, annotations: {sim.gpucloud.dev/up-at: 60s}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: n2, labels: {kubernetes.io/hostname: n2}, annotations: {sim.gpucloud.dev/up-at: 60s}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: n3, labels: {kubernetes.io/hostname: n3}, annotations: {sim.gpucloud.dev/up-at: 60s}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: elastic
  annotations: {test.gpucloud.dev/attempts: '0-60 Resized, 60-', test.gpucloud.dev/nodes: n0 n1 n2 n3}
spec:
  image: train
  workers: 4
  minWorkers: 1
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {gpucloud.dev/job: elastic}}

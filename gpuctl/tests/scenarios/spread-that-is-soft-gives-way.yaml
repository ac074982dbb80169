# The workers are spread as far as there is room, and then start all the same.
apiVersion: v1
kind: Node
metadata: {name: east, labels: {topology.kubernetes.io/zone: east}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: west, labels: {topology.kubernetes.io/zone: west}}
status: {allocatable: {nvidia.com/gpu: 1}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: four
  annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: east west east east}
spec:
  image: train
  workers: 4
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {gpucloud.dev/job: four}}

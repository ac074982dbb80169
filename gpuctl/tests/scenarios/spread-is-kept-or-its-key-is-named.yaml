# The west has room for one worker, so four cannot be spread over the two zones, and three can.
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
  annotations: {test.gpucloud.dev/attempts: never, test.gpucloud.dev/waits: topology.kubernetes.io/zone}
spec:
  image: train
  workers: 4
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {gpucloud.dev/job: four}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: three
  annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: east west east}
spec:
  image: train
  workers: 3
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {gpucloud.dev/job: three}}

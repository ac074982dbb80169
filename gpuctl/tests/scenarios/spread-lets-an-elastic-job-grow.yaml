# Once the west has three cards free, the job grows to three workers there and four in the east.
apiVersion: v1
kind: Node
metadata: {name: east, labels: {topology.kubernetes.io/zone: east}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: west, labels: {topology.kubernetes.io/zone: west}}
status: {allocatable: {nvidia.com/gpu: 3}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: blocks
  annotations: {sim.gpucloud.dev/runs-for: 100s, test.gpucloud.dev/attempts: 0-100 Succeeded}
spec: {image: train, gpus: 2, template: {spec: {nodeSelector: {topology.kubernetes.io/zone: west}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: elastic
  annotations:
    sim.gpucloud.dev/submit-at: 1s
    test.gpucloud.dev/attempts: 1-100 Resized, 100-
    test.gpucloud.dev/nodes: east west east west west east east
spec:
  image: train
  workers: 10
  minWorkers: 2
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {gpucloud.dev/job: elastic}}

# The urgent job needs a card in each zone, so it evicts in the west although the east has room for both
# workers.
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
metadata: {name: low, annotations: {test.gpucloud.dev/attempts: 0-60 Preempted}}
spec: {image: train, template: {spec: {nodeSelector: {topology.kubernetes.io/zone: west}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: urgent, annotations: {sim.gpucloud.dev/submit-at: 60s, test.gpucloud.dev/attempts: 60-}}
spec:
  image: train
  workers: 2
  priority: 1
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {gpucloud.dev/job: urgent}}

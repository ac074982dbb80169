# One job prefers to keep away from the server, and one to be beside it though the other node is fuller.
apiVersion: v1
kind: Node
metadata: {name: n1, labels: {kubernetes.io/hostname: n1}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: n2, labels: {kubernetes.io/hostname: n2}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: server, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: n1}}
spec: {image: train, template: {spec: {nodeSelector: {kubernetes.io/hostname: n1}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: away, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: n2}}
spec:
  image: train
  gpus: 4
  template:
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: {matchLabels: {gpucloud.dev/job: server}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: beside, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: n1}}
spec:
  image: train
  template:
    spec:
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: {matchLabels: {gpucloud.dev/job: server}}

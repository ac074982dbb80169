# Packing would fill the cold node. A job that prefers the warm one goes there while it has room, and
# elsewhere after that.
apiVersion: v1
kind: Node
metadata: {name: cold, labels: {kubernetes.io/hostname: cold}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: warm, labels: {cache: warm}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: packed, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: cold}}
spec: {image: train, template: {spec: {nodeSelector: {kubernetes.io/hostname: cold}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: first, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: warm}}
spec:
  image: train
  gpus: 5
  template:
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 50, preference: {matchExpressions: [{key: cache, operator: In, values: [warm]}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: second, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: cold}}
spec:
  image: train
  gpus: 5
  template:
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 50, preference: {matchExpressions: [{key: cache, operator: In, values: [warm]}]}}

# The lost worker goes to the warm node that has come up, though the cold one would be packed tighter.
apiVersion: v1
kind: Node
metadata: {name: cold}
status: {allocatable: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: Node
metadata: {name: lost, labels: {cache: warm}, annotations: {sim.gpucloud.dev/down-at: 100s}}
status: {allocatable: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: Node
metadata: {name: stays, labels: {cache: warm}}
status: {allocatable: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: Node
metadata: {name: new, labels: {cache: warm}, annotations: {sim.gpucloud.dev/up-at: 50s}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: train
  annotations: {test.gpucloud.dev/attempts: '0-100 NodeLost, 100-', test.gpucloud.dev/nodes: new stays}
spec:
  image: train
  workers: 2
  template:
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 50, preference: {matchExpressions: [{key: cache, operator: In, values: [warm]}]}}

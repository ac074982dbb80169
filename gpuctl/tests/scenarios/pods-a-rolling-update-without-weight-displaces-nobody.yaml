# A queue of weight 0 would have to give back at once what its new replica borrows.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: serving}
spec: {guarantee: {gpu: 2}, weight: 0}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: training}
spec: {}
---
apiVersion: v1
kind: Pod
metadata:
  name: old
  labels: {gpucloud.dev/queue: serving}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-5d8f, uid: api-5d8f, controller: true}]
  annotations:
    gpucloud.dev/preemptible: "false"
    test.gpucloud.dev/attempts: "0-"
spec:
  schedulerName: gpujob
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: borrower
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, queue: training, gpus: 6}
---
apiVersion: v1
kind: Pod
metadata:
  name: new
  labels: {gpucloud.dev/queue: serving}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-7c4b, uid: api-7c4b, controller: true}]
  annotations:
    gpucloud.dev/preemptible: "false"
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "never"
spec:
  schedulerName: gpujob
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 2}}}]

# The service fills its guarantee and is not preemptible. Its new replica borrows, and is safe once an
# old one has gone.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: serving}
spec: {guarantee: {gpu: 6}}
---
apiVersion: v1
kind: Pod
metadata:
  name: staying
  labels: {gpucloud.dev/queue: serving}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-5d8f, uid: api-5d8f, controller: true}]
  annotations:
    gpucloud.dev/preemptible: "false"
    test.gpucloud.dev/attempts: "0-"
spec:
  schedulerName: gpujob
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 3}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: leaving
  labels: {gpucloud.dev/queue: serving}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-5d8f, uid: api-5d8f, controller: true}]
  annotations:
    gpucloud.dev/preemptible: "false"
    sim.gpucloud.dev/runs-for: 10m
    test.gpucloud.dev/attempts: "0-600 Succeeded"
spec:
  schedulerName: gpujob
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 3}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: new
  labels: {gpucloud.dev/queue: serving}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-7c4b, uid: api-7c4b, controller: true}]
  annotations:
    gpucloud.dev/preemptible: "false"
    sim.gpucloud.dev/submit-at: 5m
    test.gpucloud.dev/attempts: "300-"
spec:
  schedulerName: gpujob
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: urgent
  annotations:
    sim.gpucloud.dev/submit-at: 20m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: serving, gpus: 5, priority: 9}

# One old replica stays for ever. One new replica takes over the shield of the other, and the second
# remains a borrower.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: serving}
spec: {guarantee: {gpu: 2}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: training}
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
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 1}}}]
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
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 1}}}]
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
    test.gpucloud.dev/attempts: "1 of 60-; 1 of 60-3600 Preempted; 1 of never"
spec:
  schedulerName: gpujob
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owner
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "3600-"
spec: {image: train, queue: training, gpus: 6}

# Two old replicas let two of five new ones borrow, though there is room for all. Those two have no
# shield to hand on, so they let no further old one borrow.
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
apiVersion: v1
kind: Pod
metadata:
  name: old
  labels: {gpucloud.dev/queue: serving}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-5d8f, uid: api-5d8f, controller: true}]
  annotations:
    gpucloud.dev/preemptible: "false"
    test.gpucloud.dev/attempts: "2 of 0-"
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
    test.gpucloud.dev/attempts: "2 of 60-; 3 of never"
    test.gpucloud.dev/waits: "OverQuota"
spec:
  schedulerName: gpujob
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: more
  labels: {gpucloud.dev/queue: serving}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-5d8f, uid: api-5d8f, controller: true}]
  annotations:
    gpucloud.dev/preemptible: "false"
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "never"
    test.gpucloud.dev/waits: "OverQuota"
spec:
  schedulerName: gpujob
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 1}}}]

# Cards are idle, but neither another replica of the same version nor one of another service is a
# rolling update.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: serving}
spec: {guarantee: {gpu: 3}}
---
apiVersion: v1
kind: Pod
metadata:
  name: running
  labels: {gpucloud.dev/queue: serving}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-5d8f, uid: api-5d8f, controller: true}]
  annotations:
    gpucloud.dev/preemptible: "false"
    test.gpucloud.dev/attempts: "3 of 0-"
spec:
  schedulerName: gpujob
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: same
  labels: {gpucloud.dev/queue: serving}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-5d8f, uid: api-5d8f, controller: true}]
  annotations:
    gpucloud.dev/preemptible: "false"
    sim.gpucloud.dev/submit-at: 5m
    test.gpucloud.dev/attempts: "never"
    test.gpucloud.dev/waits: "OverQuota"
spec:
  schedulerName: gpujob
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: other
  labels: {gpucloud.dev/queue: serving}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: search-7c4b, uid: search-7c4b, controller: true}]
  annotations:
    gpucloud.dev/preemptible: "false"
    sim.gpucloud.dev/submit-at: 5m
    test.gpucloud.dev/attempts: "never"
    test.gpucloud.dev/waits: "OverQuota"
spec:
  schedulerName: gpujob
  containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 1}}}]

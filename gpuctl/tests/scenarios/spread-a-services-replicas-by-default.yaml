# Replicas go to nodes of their own with nothing said. The pods of a batch Job are packed.
apiVersion: v1
kind: Node
metadata: {name: n1, labels: {kubernetes.io/hostname: n1}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: n2, labels: {kubernetes.io/hostname: n2}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Pod
metadata:
  name: chat-1
  labels: {app: chat}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: owner-1, uid: u, controller: true}]
  annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: n1}
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: chat-2
  labels: {app: chat}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: owner-1, uid: u, controller: true}]
  annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: n2}
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: task-1
  labels: {app: task}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner-1, uid: u, controller: true}]
  annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: n1}
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: task-2
  labels: {app: task}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner-1, uid: u, controller: true}]
  annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: n1}
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other, resources: {limits: {nvidia.com/gpu: 1}}}]

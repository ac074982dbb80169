# One disk is large enough. The first claim keeps it after its job has ended, so the second never gets
# one.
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
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: n1-disk}
spec:
  storageClassName: local
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n1]}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: n2-disk}
spec:
  storageClassName: local
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteOnce]
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n2]}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: first}
spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: second}
spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: first
  annotations:
    sim.gpucloud.dev/runs-for: 60s
    test.gpucloud.dev/attempts: 0-60 Succeeded
    test.gpucloud.dev/nodes: n2
spec:
  image: train
  template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: first}}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: second
  annotations:
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: 100Gi of storage class local for the claim second
spec:
  image: train
  template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: second}}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: again
  annotations:
    sim.gpucloud.dev/submit-at: 120s
    test.gpucloud.dev/attempts: 120-
    test.gpucloud.dev/nodes: n2
spec:
  image: train
  template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: first}}]}}

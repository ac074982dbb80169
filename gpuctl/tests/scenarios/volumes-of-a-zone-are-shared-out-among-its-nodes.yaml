# The east has cards for four workers and disks for three, so the fourth goes to the west.
apiVersion: v1
kind: Node
metadata: {name: e1, labels: {topology.kubernetes.io/zone: east}}
status: {allocatable: {nvidia.com/gpu: 2}}
---
apiVersion: v1
kind: Node
metadata: {name: e2, labels: {topology.kubernetes.io/zone: east}}
status: {allocatable: {nvidia.com/gpu: 2}}
---
apiVersion: v1
kind: Node
metadata: {name: w1, labels: {topology.kubernetes.io/zone: west}}
status: {allocatable: {nvidia.com/gpu: 1}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: east-0}
spec:
  storageClassName: local
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteOnce]
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [east]}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: east-1}
spec:
  storageClassName: local
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteOnce]
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [east]}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: east-2}
spec:
  storageClassName: local
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteOnce]
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [east]}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: west}
spec:
  storageClassName: local
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteOnce]
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [west]}]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: four
  annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: e1 e1 e2 w1}
spec:
  image: train
  workers: 4
  template:
    spec:
      volumes:
        - name: scratch
          ephemeral:
            volumeClaimTemplate:
              spec:
                storageClassName: local
                accessModes: [ReadWriteOnce]
                resources: {requests: {storage: 100Gi}}

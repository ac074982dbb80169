# There is a card for a second worker, but no second disk.
apiVersion: v1
kind: Node
metadata: {name: n1, labels: {topology.kubernetes.io/zone: east}}
status: {allocatable: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: Node
metadata: {name: n2, labels: {topology.kubernetes.io/zone: east}}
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
metadata: {name: only}
spec:
  storageClassName: local
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteOnce]
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [east]}]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: elastic, annotations: {test.gpucloud.dev/attempts: 0-}}
spec:
  image: train
  workers: 2
  minWorkers: 1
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

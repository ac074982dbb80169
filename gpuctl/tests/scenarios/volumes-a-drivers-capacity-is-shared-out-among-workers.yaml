# Each node has the cards for all three workers, but the disk space for two and for one.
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
metadata: {name: lvm}
provisioner: lvm.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: lvm.example.com}
spec: {storageCapacity: true}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: n1}
storageClassName: lvm
nodeTopology: {matchLabels: {kubernetes.io/hostname: n1}}
capacity: 250Gi
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: n2}
storageClassName: lvm
nodeTopology: {matchLabels: {kubernetes.io/hostname: n2}}
capacity: 150Gi
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: four
  annotations:
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: 100Gi of storage class lvm for the volume scratch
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
                storageClassName: lvm
                accessModes: [ReadWriteOnce]
                resources: {requests: {storage: 100Gi}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: three, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: n1 n1 n2}}
spec:
  image: train
  workers: 3
  template:
    spec:
      volumes:
        - name: scratch
          ephemeral:
            volumeClaimTemplate:
              spec:
                storageClassName: lvm
                accessModes: [ReadWriteOnce]
                resources: {requests: {storage: 100Gi}}

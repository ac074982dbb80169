# Where a claim lets its pods run, and the claims that keep a job waiting.
apiVersion: v1
kind: Node
metadata: {name: a1, labels: {example.com/zone: a}}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: b1, labels: {example.com/zone: b}}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: c1, labels: {example.com/zone: c}}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: zonal}
spec:
  accessModes: [ReadWriteMany]
  csi: {driver: disk.example.com, volumeHandle: zonal}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: example.com/zone, operator: In, values: [b]}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: zonal}
spec: {accessModes: [ReadWriteMany], volumeName: zonal}
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec: {accessModes: [ReadWriteOnce], csi: {driver: disk.example.com, volumeHandle: disk}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: disk}
spec: {accessModes: [ReadWriteOnce], volumeName: disk}
status: {phase: Bound}
---
apiVersion: v1
kind: Pod
metadata: {name: mounter}
spec:
  nodeName: c1
  containers: [{name: main, image: other}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: disk}}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: solo}
spec: {accessModes: [ReadWriteOncePod], csi: {driver: disk.example.com, volumeHandle: solo}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: solo}
spec: {accessModes: [ReadWriteOncePod], volumeName: solo}
status: {phase: Bound}
---
apiVersion: v1
kind: Pod
metadata: {name: owner}
spec:
  nodeName: a1
  containers: [{name: main, image: other}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: solo}}]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: late}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: example.com/zone, values: [a]}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: late}
spec: {accessModes: [ReadWriteOnce], storageClassName: late}
status: {phase: Pending}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: local}
spec: {accessModes: [ReadWriteOnce], storageClassName: local, resources: {requests: {storage: 1Gi}}}
status: {phase: Pending}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: unbound}
spec: {accessModes: [ReadWriteOnce]}
status: {phase: Pending}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: one-host
  annotations:
    test.gpucloud.dev/waits: "ExceedsCluster: needs room for 5 workers with 1 GPU each in one host; even when idle, the best host, a1, has room for 4; its workers share a ReadWriteOnce claim, and so one host"
spec:
  image: train
  workers: 5
  template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: disk}}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: zonal, annotations: {test.gpucloud.dev/nodes: b1}}
spec:
  image: train
  template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: zonal}}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: follows-disk, annotations: {test.gpucloud.dev/nodes: "c1*2"}}
spec:
  image: train
  workers: 2
  template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: disk}}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: first-consumer, annotations: {test.gpucloud.dev/nodes: a1}}
spec:
  image: train
  template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: late}}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: in-use
  annotations:
    test.gpucloud.dev/waits: "VolumeUnavailable: the claim solo is ReadWriteOncePod, and in use on a1"
spec:
  image: train
  template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: solo}}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: missing
  annotations: {test.gpucloud.dev/waits: "VolumeUnavailable: the claim nowhere does not exist"}
spec:
  image: train
  template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: nowhere}}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: unbound
  annotations: {test.gpucloud.dev/waits: "VolumeUnavailable: the claim unbound is not bound yet"}
spec:
  image: train
  template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: unbound}}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: local
  annotations:
    test.gpucloud.dev/waits: "ExceedsCluster: needs 1 node with 1 GPU; even when idle, the cluster has none (3 nodes without 1Gi of storage class local for the claim local)"
spec:
  image: train
  template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: local}}]}}

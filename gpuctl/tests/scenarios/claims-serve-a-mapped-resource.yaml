# A DeviceClass maps nvidia.com/gpu, so pods get DRA cards once the device plugin has none left. They are
# charged for them.
apiVersion: v1
kind: Node
metadata: {name: plugin}
status: {allocatable: {nvidia.com/gpu: 2}}
---
apiVersion: v1
kind: Node
metadata: {name: dra}
status: {allocatable: {cpu: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: dra-gpu}
spec:
  driver: gpu.nvidia.com
  nodeName: dra
  pool: {name: dra, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-1, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-2, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-3, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.nvidia.com"}}]
  extendedResourceName: nvidia.com/gpu
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: default}
spec: {limit: {gpu: 5}}
---
apiVersion: v1
kind: Pod
metadata:
  name: first
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner-1, uid: u, controller: true}]
  annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: plugin}
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other, resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: second
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner-1, uid: u, controller: true}]
  annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: dra}
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other, resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: third
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner-1, uid: u, controller: true}]
  annotations: {test.gpucloud.dev/attempts: never, test.gpucloud.dev/waits: OverQuota}
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other, resources: {limits: {nvidia.com/gpu: 2}}}]

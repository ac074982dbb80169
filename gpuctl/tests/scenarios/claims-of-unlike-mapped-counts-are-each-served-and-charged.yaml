# The pods of a gang ask for one card and for three. All four count towards the limit.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {cpu: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n1-gpu}
spec:
  driver: gpu.nvidia.com
  nodeName: n1
  pool: {name: n1, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-1, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-2, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-3, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-4, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-5, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-6, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-7, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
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
spec: {limit: {gpu: 4}}
---
apiVersion: v1
kind: Pod
metadata:
  name: small
  labels: {gpucloud.dev/gang: g}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner-1, uid: u, controller: true}]
  annotations:
    gpucloud.dev/gang-size: '2'
    test.gpucloud.dev/attempts: 0-
    test.gpucloud.dev/nodes: n1 n1
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: large
  labels: {gpucloud.dev/gang: g}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner-1, uid: u, controller: true}]
  annotations: {gpucloud.dev/gang-size: '2'}
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other, resources: {limits: {nvidia.com/gpu: 3}}}]
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: more
  annotations:
    sim.gpucloud.dev/submit-at: 60s
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: limited to 4 and uses 4
spec: {image: train}

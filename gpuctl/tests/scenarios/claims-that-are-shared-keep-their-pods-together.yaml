# Two workers name one claim, so they share a node and its one card. The other card stays free.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {cpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: n2}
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
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n2-gpu}
spec:
  driver: gpu.nvidia.com
  nodeName: n2
  pool: {name: n2, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec: {selectors: [{cel: {expression: device.driver == "gpu.nvidia.com"}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: shared}
spec: {devices: {requests: [{name: r0, exactly: {deviceClassName: gpu.nvidia.com}}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: pair, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: n1 n1}}
spec:
  image: train
  gpus: 0
  workers: 2
  template: {spec: {resourceClaims: [{name: own, resourceClaimName: shared}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: joins, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: n1}}
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimName: shared}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: other, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: n2}}
spec: {image: train}

# Three nodes are free, but no clique has three. A job with its own ComputeDomain is kept to one clique
# too.
apiVersion: v1
kind: Node
metadata: {name: a1, labels: {nvidia.com/gpu.clique: a}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: a1-com}
spec:
  driver: compute-domain.nvidia.com
  nodeName: a1
  pool: {name: a1, generation: 1, resourceSliceCount: 1}
  devices: [{name: channel-0}]
---
apiVersion: v1
kind: Node
metadata: {name: b1, labels: {nvidia.com/gpu.clique: b}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: b1-com}
spec:
  driver: compute-domain.nvidia.com
  nodeName: b1
  pool: {name: b1, generation: 1, resourceSliceCount: 1}
  devices: [{name: channel-0}]
---
apiVersion: v1
kind: Node
metadata: {name: b2, labels: {nvidia.com/gpu.clique: b}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: b2-com}
spec:
  driver: compute-domain.nvidia.com
  nodeName: b2
  pool: {name: b2, generation: 1, resourceSliceCount: 1}
  devices: [{name: channel-0}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: compute-domain-default-channel.nvidia.com}
spec: {selectors: [{cel: {expression: device.driver == "compute-domain.nvidia.com"}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: channel}
spec:
  spec:
    devices:
      requests: [{name: r0, exactly: {deviceClassName: compute-domain-default-channel.nvidia.com}}]
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: wide, annotations: {test.gpucloud.dev/attempts: never, test.gpucloud.dev/waits: in one}}
spec:
  image: train
  gpus: 4
  workers: 3
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: channel}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: own, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: b1 b2}}
spec: {image: train, gpus: 4, workers: 2, computeDomain: true}

# Stopping the first job would free no card and no quota, since a job that outranks the last shares its
# claim.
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
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec: {selectors: [{cel: {expression: device.driver == "gpu.nvidia.com"}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: shared}
spec: {devices: {requests: [{name: r0, exactly: {deviceClassName: gpu.nvidia.com, count: 2}}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: default}
spec: {limit: {gpu: 2}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: first, annotations: {test.gpucloud.dev/attempts: 0-}}
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimName: shared}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: joins, annotations: {sim.gpucloud.dev/submit-at: 30s, test.gpucloud.dev/attempts: 30-}}
spec:
  image: train
  gpus: 0
  priority: 10
  template: {spec: {resourceClaims: [{name: own, resourceClaimName: shared}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: two
  annotations:
    sim.gpucloud.dev/submit-at: 90s
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: OverQuota
spec: {image: train, gpus: 2, priority: 5}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: one
  annotations:
    sim.gpucloud.dev/submit-at: 120s
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: OverQuota
spec: {image: train, priority: 5}

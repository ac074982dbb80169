# Claimed cards count towards a limit, and a guarantee takes them back.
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
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec: {selectors: [{cel: {expression: device.driver == "gpu.nvidia.com"}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one}
spec: {spec: {devices: {requests: [{name: r0, exactly: {deviceClassName: gpu.nvidia.com}}]}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: borrower}
spec: {limit: {gpu: 2}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: owner}
spec: {guarantee: {gpu: 2}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: borrows
  annotations:
    test.gpucloud.dev/attempts: 1 of 0-; 1 of 0-60 Preempted, 120-; 1 of never
    test.gpucloud.dev/waits: OverQuota
spec:
  image: train
  gpus: 0
  queue: borrower
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: one}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owed
  annotations:
    sim.gpucloud.dev/submit-at: 60s
    sim.gpucloud.dev/runs-for: 60s
    test.gpucloud.dev/attempts: 60-120 Succeeded
spec:
  image: train
  gpus: 0
  workers: 2
  queue: owner
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: one}]}}

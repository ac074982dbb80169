# The cards of the DRA driver of AMD count towards a limit like those of its device plugin.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {cpu: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n1-gpu}
spec:
  driver: gpu.amd.com
  nodeName: n1
  pool: {name: n1, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}, {name: gpu-1}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.amd.com}
spec: {selectors: [{cel: {expression: device.driver == "gpu.amd.com"}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one}
spec: {spec: {devices: {requests: [{name: r0, exactly: {deviceClassName: gpu.amd.com}}]}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: default}
spec: {limit: {gpu: 1}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: first, annotations: {test.gpucloud.dev/attempts: 0-}}
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: one}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: second
  annotations: {test.gpucloud.dev/attempts: never, test.gpucloud.dev/waits: OverQuota}
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: one}]}}

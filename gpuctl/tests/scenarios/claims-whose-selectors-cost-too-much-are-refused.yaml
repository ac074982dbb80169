# Each selector would take minutes or gigabytes. The job behind them starts.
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
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec: {selectors: [{cel: {expression: device.driver == "gpu.nvidia.com"}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: range}
spec:
  spec:
    devices:
      requests:
        - name: r0
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors: [{cel: {expression: lists.range(2000000000).size() > 0}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: regex}
spec:
  spec:
    devices:
      requests:
        - name: r0
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors: [{cel: {expression: 'device.driver.matches("\\pL{200}")'}}]
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: range
  annotations:
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: calls range, whose cost has no bound
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: range}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: regex
  annotations:
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: a regular expression that is wrong or too large
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: regex}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: plain, annotations: {test.gpucloud.dev/attempts: 0-}}
spec: {image: train}

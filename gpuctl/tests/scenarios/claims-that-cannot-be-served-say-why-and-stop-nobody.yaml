# Each fault is named, and the job behind them all starts.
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
metadata: {name: unknown-class}
spec: {spec: {devices: {requests: [{name: r0, exactly: {deviceClassName: fpga}}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: broken}
spec:
  spec:
    devices:
      requests:
        - name: r0
          exactly: {deviceClassName: gpu.nvidia.com, selectors: [{cel: {expression: device.driver ==}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: mistyped}
spec:
  spec:
    devices:
      requests:
        - name: r0
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors: [{cel: {expression: 'device.attributes["gpu.nvidia.com"].colour == "red"'}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one}
spec: {spec: {devices: {requests: [{name: r0, exactly: {deviceClassName: gpu.nvidia.com}}]}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: no-template
  annotations:
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: 'ClaimUnavailable: the ResourceClaimTemplate absent does not exist'
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: absent}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: no-class
  annotations:
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: the DeviceClass fpga of claim own does not exist
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: unknown-class}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: broken
  annotations:
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: 'UnsupportedConstraint: a selector of claim own'
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: broken}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: mistyped
  annotations:
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: a selector fails on some device
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: mistyped}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: twice
  annotations:
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: both by number and through a claim
spec: {image: train, template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: one}]}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: plain, annotations: {test.gpucloud.dev/attempts: 0-}}
spec: {image: train}

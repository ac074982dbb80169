# Only the large cards pass the selector. The reason of the job that finds none free quotes it.
apiVersion: v1
kind: Node
metadata: {name: small}
status: {allocatable: {cpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: large}
status: {allocatable: {cpu: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: small-gpu}
spec:
  driver: gpu.nvidia.com
  nodeName: small
  pool: {name: small, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {productName: {string: NVIDIA L4}}, capacity: {memory: {value: 23Gi}}}
    - {name: gpu-1, attributes: {productName: {string: NVIDIA L4}}, capacity: {memory: {value: 23Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: large-gpu}
spec:
  driver: gpu.nvidia.com
  nodeName: large
  pool: {name: large, generation: 1, resourceSliceCount: 1}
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
metadata: {name: big}
spec:
  spec:
    devices:
      requests:
        - name: r0
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors:
              - cel:
                  expression: device.capacity["gpu.nvidia.com"].memory.isGreaterThan(quantity("60Gi"))
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: first, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: large}}
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: big}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: second
  annotations:
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: for claim own where `device.capacity
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: big}]}}

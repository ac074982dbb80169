# The first job gets the one large card, and the second falls back on two small ones.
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
metadata: {name: either}
spec:
  spec:
    devices:
      requests:
        - name: r0
          firstAvailable:
            - name: large
              deviceClassName: gpu.nvidia.com
              selectors:
                - cel:
                    expression: device.capacity["gpu.nvidia.com"].memory.isGreaterThan(quantity("60Gi"))
            - {name: two, deviceClassName: gpu.nvidia.com, count: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: first, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: large}}
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: either}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: second, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: small}}
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: either}]}}

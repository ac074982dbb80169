# Both nodes have a card and a NIC, but only one has them under the same PCIe root.
apiVersion: v1
kind: Node
metadata: {name: apart}
status: {allocatable: {cpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: near}
status: {allocatable: {cpu: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: apart-gpu}
spec:
  driver: gpu.nvidia.com
  nodeName: apart
  pool: {name: apart, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes: {productName: {string: NVIDIA H100}, resource.kubernetes.io/pcieRoot: {string: a}}
      capacity: {memory: {value: 80Gi}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: apart-nic}
spec:
  driver: nic.example.com
  nodeName: apart
  pool: {name: apart, generation: 1, resourceSliceCount: 1}
  devices: [{name: nic-0, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: near-gpu}
spec:
  driver: gpu.nvidia.com
  nodeName: near
  pool: {name: near, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes: {productName: {string: NVIDIA H100}, resource.kubernetes.io/pcieRoot: {string: a}}
      capacity: {memory: {value: 80Gi}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: near-nic}
spec:
  driver: nic.example.com
  nodeName: near
  pool: {name: near, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: nic-0, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}
    - {name: nic-1, attributes: {resource.kubernetes.io/pcieRoot: {string: a}}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec: {selectors: [{cel: {expression: device.driver == "gpu.nvidia.com"}}]}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: nic.example.com}
spec: {selectors: [{cel: {expression: device.driver == "nic.example.com"}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: pair}
spec:
  spec:
    devices:
      requests:
        - {name: r0, exactly: {deviceClassName: gpu.nvidia.com}}
        - {name: r1, exactly: {deviceClassName: nic.example.com}}
      constraints: [{matchAttribute: resource.kubernetes.io/pcieRoot}]
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: paired, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: near}}
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: pair}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: next
  annotations:
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: with the same resource.kubernetes.io/pcieRoot
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: pair}]}}

# A rule taints the only card. Only the claim that tolerates that gets it.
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
apiVersion: resource.k8s.io/v1alpha3
kind: DeviceTaintRule
metadata: {name: worn}
spec: {deviceSelector: {pool: n1}, taint: {key: worn, effect: NoSchedule}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: any}
spec: {spec: {devices: {requests: [{name: r0, exactly: {deviceClassName: gpu.nvidia.com}}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: hardy}
spec:
  spec:
    devices:
      requests:
        - name: r0
          exactly: {deviceClassName: gpu.nvidia.com, tolerations: [{key: worn, operator: Exists}]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: plain, annotations: {test.gpucloud.dev/attempts: never}}
spec: {image: train}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: claims, annotations: {test.gpucloud.dev/attempts: never}}
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: any}]}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: hardy, annotations: {test.gpucloud.dev/attempts: 0-}}
spec:
  image: train
  gpus: 0
  template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: hardy}]}}

# A request for all NICs of a node waits while one is taken. Its GPUs come from the device plugin.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n1-nic}
spec:
  driver: nic.example.com
  nodeName: n1
  pool: {name: n1, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: nic-0, attributes: {resource.kubernetes.io/pcieRoot: {string: a}}}
    - {name: nic-1, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: nic.example.com}
spec: {selectors: [{cel: {expression: device.driver == "nic.example.com"}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one}
spec: {spec: {devices: {requests: [{name: r0, exactly: {deviceClassName: nic.example.com}}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: all}
spec:
  spec:
    devices: {requests: [{name: r0, exactly: {deviceClassName: nic.example.com, allocationMode: All}}]}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: one
  annotations: {sim.gpucloud.dev/runs-for: 60s, test.gpucloud.dev/attempts: 0-60 Succeeded}
spec: {image: train, template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: one}]}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: all, annotations: {test.gpucloud.dev/attempts: 60-}}
spec: {image: train, template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: all}]}}}

# Both pods have the same claim, and their node selectors lead to unlike cards.
apiVersion: v1
kind: Node
metadata: {name: learn, labels: {kubernetes.io/hostname: learn}}
status: {allocatable: {cpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: sample, labels: {kubernetes.io/hostname: sample}}
status: {allocatable: {cpu: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: learn-gpu}
spec:
  driver: gpu.nvidia.com
  nodeName: learn
  pool: {name: learn, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {productName: {string: NVIDIA H100}}, capacity: {memory: {value: 80Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: sample-gpu}
spec:
  driver: gpu.nvidia.com
  nodeName: sample
  pool: {name: sample, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {productName: {string: NVIDIA L40S}}, capacity: {memory: {value: 45Gi}}}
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
apiVersion: v1
kind: Pod
metadata:
  name: learner
  labels: {gpucloud.dev/gang: g}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner-1, uid: u, controller: true}]
  annotations:
    gpucloud.dev/gang-size: '2'
    test.gpucloud.dev/attempts: 0-
    test.gpucloud.dev/nodes: learn sample
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other}]
  nodeSelector: {kubernetes.io/hostname: learn}
  resourceClaims: [{name: own, resourceClaimTemplateName: one}]
---
apiVersion: v1
kind: Pod
metadata:
  name: sampler
  labels: {gpucloud.dev/gang: g}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner-1, uid: u, controller: true}]
  annotations: {gpucloud.dev/gang-size: '2'}
spec:
  schedulerName: gpujob
  containers: [{name: main, image: other}]
  nodeSelector: {kubernetes.io/hostname: sample}
  resourceClaims: [{name: own, resourceClaimTemplateName: one}]

# Only the last node has nine NICs under unlike roots. On the others the search runs to its limit.
apiVersion: v1
kind: Node
metadata: {name: n0}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n0-nic}
spec:
  driver: nic.example.com
  nodeName: n0
  pool: {name: n0, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: nic-0, attributes: {resource.kubernetes.io/pcieRoot: {string: a}}}
    - {name: nic-1, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}
    - {name: nic-2, attributes: {resource.kubernetes.io/pcieRoot: {string: c}}}
    - {name: nic-3, attributes: {resource.kubernetes.io/pcieRoot: {string: d}}}
    - {name: nic-4, attributes: {resource.kubernetes.io/pcieRoot: {string: e}}}
    - {name: nic-5, attributes: {resource.kubernetes.io/pcieRoot: {string: f}}}
    - {name: nic-6, attributes: {resource.kubernetes.io/pcieRoot: {string: g}}}
    - {name: nic-7, attributes: {resource.kubernetes.io/pcieRoot: {string: h}}}
    - {name: nic-8, attributes: {resource.kubernetes.io/pcieRoot: {string: a}}}
    - {name: nic-9, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}
    - {name: nic-10, attributes: {resource.kubernetes.io/pcieRoot: {string: c}}}
    - {name: nic-11, attributes: {resource.kubernetes.io/pcieRoot: {string: d}}}
    - {name: nic-12, attributes: {resource.kubernetes.io/pcieRoot: {string: e}}}
    - {name: nic-13, attributes: {resource.kubernetes.io/pcieRoot: {string: f}}}
    - {name: nic-14, attributes: {resource.kubernetes.io/pcieRoot: {string: g}}}
    - {name: nic-15, attributes: {resource.kubernetes.io/pcieRoot: {string: h}}}
---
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
    - {name: nic-2, attributes: {resource.kubernetes.io/pcieRoot: {string: c}}}
    - {name: nic-3, attributes: {resource.kubernetes.io/pcieRoot: {string: d}}}
    - {name: nic-4, attributes: {resource.kubernetes.io/pcieRoot: {string: e}}}
    - {name: nic-5, attributes: {resource.kubernetes.io/pcieRoot: {string: f}}}
    - {name: nic-6, attributes: {resource.kubernetes.io/pcieRoot: {string: g}}}
    - {name: nic-7, attributes: {resource.kubernetes.io/pcieRoot: {string: h}}}
    - {name: nic-8, attributes: {resource.kubernetes.io/pcieRoot: {string: a}}}
    - {name: nic-9, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}
    - {name: nic-10, attributes: {resource.kubernetes.io/pcieRoot: {string: c}}}
    - {name: nic-11, attributes: {resource.kubernetes.io/pcieRoot: {string: d}}}
    - {name: nic-12, attributes: {resource.kubernetes.io/pcieRoot: {string: e}}}
    - {name: nic-13, attributes: {resource.kubernetes.io/pcieRoot: {string: f}}}
    - {name: nic-14, attributes: {resource.kubernetes.io/pcieRoot: {string: g}}}
    - {name: nic-15, attributes: {resource.kubernetes.io/pcieRoot: {string: h}}}
---
apiVersion: v1
kind: Node
metadata: {name: n2}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n2-nic}
spec:
  driver: nic.example.com
  nodeName: n2
  pool: {name: n2, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: nic-0, attributes: {resource.kubernetes.io/pcieRoot: {string: a}}}
    - {name: nic-1, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}
    - {name: nic-2, attributes: {resource.kubernetes.io/pcieRoot: {string: c}}}
    - {name: nic-3, attributes: {resource.kubernetes.io/pcieRoot: {string: d}}}
    - {name: nic-4, attributes: {resource.kubernetes.io/pcieRoot: {string: e}}}
    - {name: nic-5, attributes: {resource.kubernetes.io/pcieRoot: {string: f}}}
    - {name: nic-6, attributes: {resource.kubernetes.io/pcieRoot: {string: g}}}
    - {name: nic-7, attributes: {resource.kubernetes.io/pcieRoot: {string: h}}}
    - {name: nic-8, attributes: {resource.kubernetes.io/pcieRoot: {string: a}}}
    - {name: nic-9, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}
    - {name: nic-10, attributes: {resource.kubernetes.io/pcieRoot: {string: c}}}
    - {name: nic-11, attributes: {resource.kubernetes.io/pcieRoot: {string: d}}}
    - {name: nic-12, attributes: {resource.kubernetes.io/pcieRoot: {string: e}}}
    - {name: nic-13, attributes: {resource.kubernetes.io/pcieRoot: {string: f}}}
    - {name: nic-14, attributes: {resource.kubernetes.io/pcieRoot: {string: g}}}
    - {name: nic-15, attributes: {resource.kubernetes.io/pcieRoot: {string: h}}}
---
apiVersion: v1
kind: Node
metadata: {name: n3}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n3-nic}
spec:
  driver: nic.example.com
  nodeName: n3
  pool: {name: n3, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: nic-0, attributes: {resource.kubernetes.io/pcieRoot: {string: a}}}
    - {name: nic-1, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}
    - {name: nic-2, attributes: {resource.kubernetes.io/pcieRoot: {string: c}}}
    - {name: nic-3, attributes: {resource.kubernetes.io/pcieRoot: {string: d}}}
    - {name: nic-4, attributes: {resource.kubernetes.io/pcieRoot: {string: e}}}
    - {name: nic-5, attributes: {resource.kubernetes.io/pcieRoot: {string: f}}}
    - {name: nic-6, attributes: {resource.kubernetes.io/pcieRoot: {string: g}}}
    - {name: nic-7, attributes: {resource.kubernetes.io/pcieRoot: {string: h}}}
    - {name: nic-8, attributes: {resource.kubernetes.io/pcieRoot: {string: a}}}
    - {name: nic-9, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}
    - {name: nic-10, attributes: {resource.kubernetes.io/pcieRoot: {string: c}}}
    - {name: nic-11, attributes: {resource.kubernetes.io/pcieRoot: {string: d}}}
    - {name: nic-12, attributes: {resource.kubernetes.io/pcieRoot: {string: e}}}
    - {name: nic-13, attributes: {resource.kubernetes.io/pcieRoot: {string: f}}}
    - {name: nic-14, attributes: {resource.kubernetes.io/pcieRoot: {string: g}}}
    - {name: nic-15, attributes: {resource.kubernetes.io/pcieRoot: {string: h}}}
---
apiVersion: v1
kind: Node
metadata: {name: n4}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n4-nic}
spec:
  driver: nic.example.com
  nodeName: n4
  pool: {name: n4, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: nic-0, attributes: {resource.kubernetes.io/pcieRoot: {string: a}}}
    - {name: nic-1, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}
    - {name: nic-2, attributes: {resource.kubernetes.io/pcieRoot: {string: c}}}
    - {name: nic-3, attributes: {resource.kubernetes.io/pcieRoot: {string: d}}}
    - {name: nic-4, attributes: {resource.kubernetes.io/pcieRoot: {string: e}}}
    - {name: nic-5, attributes: {resource.kubernetes.io/pcieRoot: {string: f}}}
    - {name: nic-6, attributes: {resource.kubernetes.io/pcieRoot: {string: g}}}
    - {name: nic-7, attributes: {resource.kubernetes.io/pcieRoot: {string: h}}}
    - {name: nic-8, attributes: {resource.kubernetes.io/pcieRoot: {string: a}}}
    - {name: nic-9, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}
    - {name: nic-10, attributes: {resource.kubernetes.io/pcieRoot: {string: c}}}
    - {name: nic-11, attributes: {resource.kubernetes.io/pcieRoot: {string: d}}}
    - {name: nic-12, attributes: {resource.kubernetes.io/pcieRoot: {string: e}}}
    - {name: nic-13, attributes: {resource.kubernetes.io/pcieRoot: {string: f}}}
    - {name: nic-14, attributes: {resource.kubernetes.io/pcieRoot: {string: g}}}
    - {name: nic-15, attributes: {resource.kubernetes.io/pcieRoot: {string: h}}}
---
apiVersion: v1
kind: Node
metadata: {name: z}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: z-nic}
spec:
  driver: nic.example.com
  nodeName: z
  pool: {name: z, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: nic-0, attributes: {resource.kubernetes.io/pcieRoot: {string: a}}}
    - {name: nic-1, attributes: {resource.kubernetes.io/pcieRoot: {string: b}}}
    - {name: nic-2, attributes: {resource.kubernetes.io/pcieRoot: {string: c}}}
    - {name: nic-3, attributes: {resource.kubernetes.io/pcieRoot: {string: d}}}
    - {name: nic-4, attributes: {resource.kubernetes.io/pcieRoot: {string: e}}}
    - {name: nic-5, attributes: {resource.kubernetes.io/pcieRoot: {string: f}}}
    - {name: nic-6, attributes: {resource.kubernetes.io/pcieRoot: {string: g}}}
    - {name: nic-7, attributes: {resource.kubernetes.io/pcieRoot: {string: h}}}
    - {name: nic-8, attributes: {resource.kubernetes.io/pcieRoot: {string: i}}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: nic.example.com}
spec: {selectors: [{cel: {expression: device.driver == "nic.example.com"}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: nine}
spec:
  spec:
    devices:
      requests: [{name: r0, exactly: {deviceClassName: nic.example.com, count: 9}}]
      constraints: [{distinctAttribute: resource.kubernetes.io/pcieRoot}]
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: wide, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: z}}
spec: {image: train, template: {spec: {resourceClaims: [{name: own, resourceClaimTemplateName: nine}]}}}

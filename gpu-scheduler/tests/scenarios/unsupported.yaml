# A hard constraint that is not evaluated is named, never ignored.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: unknown-source
  annotations:
    test.gpucloud.dev/waits: "UnsupportedConstraint: this scheduler does not evaluate spec.resourceClaims[].source; remove it from the pod"
spec:
  image: train
  template: {spec: {resourceClaims: [{name: own}]}}

# A vGPU serves only a share. The units of a node that feature discovery has yet to label serve nobody.
apiVersion: v1
kind: Node
metadata: {name: virtual, labels: {nvidia.com/gpu.product: GRID-A100-4C, nvidia.com/gpu.memory: '4096'}}
status: {allocatable: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: Node
metadata: {name: new, labels: {nvidia.com/gpu.deploy.gpu-feature-discovery: 'true'}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: whole
  annotations:
    test.gpucloud.dev/attempts: never
    test.gpucloud.dev/waits: GPUs that feature discovery has yet to label
spec: {image: train}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: part, annotations: {test.gpucloud.dev/attempts: 0-, test.gpucloud.dev/nodes: virtual}}
spec: {image: train, share: {memory: 3Gi}}

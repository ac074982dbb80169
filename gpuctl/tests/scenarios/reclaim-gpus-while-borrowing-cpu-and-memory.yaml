# A job with GPUs is judged by its GPUs alone, so it reclaims though it passes its queue's guarantees of
# CPU and memory.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {cpu: 96, memory: 384Gi, nvidia.com/gpu: 6}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: owner}
spec: {guarantee: {gpu: 4, cpu: 4, memory: 16Gi}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: guest}
spec: {guarantee: {cpu: 32}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: guest
  annotations:
    test.gpucloud.dev/attempts: "1 of 0-; 2 of 0-180 Preempted"
spec: {image: train, queue: guest, gpus: 2, resources: {requests: {cpu: 4}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owner
  annotations:
    sim.gpucloud.dev/submit-at: 3m
    test.gpucloud.dev/attempts: "180-"
spec: {image: train, queue: owner, gpus: 4, resources: {requests: {cpu: 40, memory: 200Gi}}}

# The first victim has only just started again, so it would be the cheapest the second time too. The
# other job goes instead.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: owner}
spec: {guarantee: {gpu: 2}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: guest}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: older
  annotations:
    test.gpucloud.dev/attempts: "0-1800 Preempted, 2100-"
spec: {image: train, queue: guest, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: younger
  annotations:
    sim.gpucloud.dev/submit-at: 5m
    test.gpucloud.dev/attempts: "300-1200 Preempted, 1500-"
spec: {image: train, queue: guest, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: first
  annotations:
    sim.gpucloud.dev/submit-at: 20m
    sim.gpucloud.dev/runs-for: 5m
    test.gpucloud.dev/attempts: "1200-1500 Succeeded"
spec: {image: train, queue: owner, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: second
  annotations:
    sim.gpucloud.dev/submit-at: 30m
    sim.gpucloud.dev/runs-for: 5m
    test.gpucloud.dev/attempts: "1800-2100 Succeeded"
spec: {image: train, queue: owner, gpus: 2}

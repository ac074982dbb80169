# The limit is the department's, and the small jobs are a sibling's. They are held back all the same,
# and a queue outside the department is not.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 16}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: department}
spec: {limit: {gpu: 6}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: big}
spec: {parent: department}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: busy}
spec: {parent: department}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: outside}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: first
  annotations:
    sim.gpucloud.dev/runs-for: 8m
    test.gpucloud.dev/attempts: "0-480 Succeeded"
spec: {image: train, queue: busy, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: large
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    sim.gpucloud.dev/runs-for: 5m
    test.gpucloud.dev/attempts: "1020-1320 Succeeded"
spec: {image: train, queue: big, gpus: 5}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: second
  annotations:
    sim.gpucloud.dev/submit-at: 5m
    sim.gpucloud.dev/runs-for: 8m
    test.gpucloud.dev/attempts: "300-780 Succeeded"
spec: {image: train, queue: busy, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: third
  annotations:
    sim.gpucloud.dev/submit-at: 9m
    sim.gpucloud.dev/runs-for: 8m
    test.gpucloud.dev/attempts: "540-1020 Succeeded"
spec: {image: train, queue: busy, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: held
  annotations:
    sim.gpucloud.dev/submit-at: 14m
    sim.gpucloud.dev/runs-for: 8m
    test.gpucloud.dev/attempts: "1320-1800 Succeeded"
spec: {image: train, queue: busy, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: outside
  annotations:
    sim.gpucloud.dev/submit-at: 14m
    test.gpucloud.dev/attempts: "840-"
spec: {image: train, queue: outside, gpus: 2}

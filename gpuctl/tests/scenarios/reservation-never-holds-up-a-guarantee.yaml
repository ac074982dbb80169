# A gang has reserved both nodes. Another queue's job is inside its guarantee, and takes the idle cards
# though it has no time limit.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: n2}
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
  name: running
  annotations:
    test.gpucloud.dev/attempts: "0-7200 TimedOut"
spec: {image: train, queue: guest, gpus: 4, timeLimit: 2h}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: gang
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "10800-"
spec: {image: train, queue: guest, workers: 2, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owner
  annotations:
    sim.gpucloud.dev/submit-at: 30m
    sim.gpucloud.dev/runs-for: 2h30m
    test.gpucloud.dev/attempts: "1800-10800 Succeeded"
spec: {image: train, queue: owner, gpus: 2}

# The urgent job needs the cards of a borrower and of its own queue's lower priority. Both go once, and
# neither gets back in while the slower one stops.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 10}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: team}
spec: {guarantee: {gpu: 7}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: guest}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: minor
  annotations:
    test.gpucloud.dev/attempts: "0-240 Preempted"
spec: {image: train, queue: team, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: guest
  annotations:
    sim.gpucloud.dev/stops-in: 25s
    test.gpucloud.dev/attempts: "0-265 Preempted"
spec: {image: train, queue: guest, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: tiny
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, queue: guest, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: urgent
  annotations:
    sim.gpucloud.dev/submit-at: 4m
    test.gpucloud.dev/attempts: "265-"
spec: {image: train, queue: team, gpus: 7, priority: 3}

# The guest goes to the spot node while it can, and the owner to its own class. The owner then reclaims from
# the guest on the reserved node, though the guest has run for less time on the spot one.
apiVersion: gpucloud.dev/v1
kind: GpuTopology
metadata: {name: default}
spec:
  nodeClasses:
    - {name: spot, matchLabels: {capacity: spot}}
    - {name: reserved}
---
apiVersion: v1
kind: Node
metadata: {name: reserved-1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-1, labels: {capacity: spot}}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: owner}
spec: {guarantee: {gpu: 8, gpu@reserved: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: guest}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: own
  annotations:
    test.gpucloud.dev/attempts: "0-"
    test.gpucloud.dev/nodes: "reserved-1"
spec: {image: train, queue: owner, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: early
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "60-"
    test.gpucloud.dev/nodes: "spot-1"
spec: {image: train, queue: guest, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: brief
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    sim.gpucloud.dev/runs-for: 2m
    test.gpucloud.dev/attempts: "60-180 Succeeded"
    test.gpucloud.dev/nodes: "spot-1"
spec: {image: train, queue: guest, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: overflow
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "120-600 Preempted"
    test.gpucloud.dev/nodes: "reserved-1"
spec: {image: train, queue: guest, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: late
  annotations:
    sim.gpucloud.dev/submit-at: 9m
    test.gpucloud.dev/attempts: "540-"
    test.gpucloud.dev/nodes: "spot-1"
spec: {image: train, queue: guest, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: reclaimer
  annotations:
    sim.gpucloud.dev/submit-at: 10m
    test.gpucloud.dev/attempts: "600-"
    test.gpucloud.dev/nodes: "reserved-1"
spec: {image: train, queue: owner, gpus: 4}

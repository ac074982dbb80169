# A queue stays off the spot nodes, and another takes only its limit there. A job that states the class
# waits for that limit.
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
metadata: {name: spot-1, labels: {capacity: spot}}
status: {allocatable: {nvidia.com/gpu: 16}}
---
apiVersion: v1
kind: Node
metadata: {name: reserved-1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: never}
spec: {limit: {gpu@spot: 0}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: some}
spec: {limit: {gpu@spot: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: steady
  annotations:
    test.gpucloud.dev/attempts: "0-"
    test.gpucloud.dev/nodes: "reserved-1"
spec: {image: train, queue: never, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: on-spot
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "60-"
    test.gpucloud.dev/nodes: "spot-1"
spec: {image: train, queue: some, gpus: 4, template: {spec: {nodeSelector: {capacity: spot}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: elsewhere
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "120-"
    test.gpucloud.dev/nodes: "reserved-1"
spec: {image: train, queue: some, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: kept-off
  annotations:
    sim.gpucloud.dev/submit-at: 3m
    test.gpucloud.dev/attempts: "never"
    test.gpucloud.dev/waits: "OverQuota: needs 4 gpu@spot; queue never is limited to 0"
spec: {image: train, queue: never, gpus: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: only-spot
  annotations:
    sim.gpucloud.dev/submit-at: 3m
    test.gpucloud.dev/attempts: "never"
    test.gpucloud.dev/waits: "OverQuota: needs 2 gpu@spot; queue some is limited to 4 and uses 4"
spec: {image: train, queue: some, gpus: 2, template: {spec: {nodeSelector: {capacity: spot}}}}

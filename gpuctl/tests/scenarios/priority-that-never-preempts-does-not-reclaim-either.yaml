# The job is within its guarantee and outranks all. It goes first when the cards come free, and evicts
# nobody.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: polite}
value: 100
preemptionPolicy: Never
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: owner}
spec: {guarantee: {gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: borrower}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: borrows
  annotations:
    sim.gpucloud.dev/runs-for: 600s
    test.gpucloud.dev/attempts: 1 of 0-600 Succeeded; 1 of never
spec: {image: train, gpus: 8, queue: borrower}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: polite
  annotations: {sim.gpucloud.dev/submit-at: 60s, test.gpucloud.dev/attempts: 600-}
spec: {image: train, gpus: 8, queue: owner, template: {spec: {priorityClassName: polite}}}

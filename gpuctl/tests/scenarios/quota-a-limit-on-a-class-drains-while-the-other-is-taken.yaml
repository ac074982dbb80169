# The large job could run on the other class, but a shielded job has that for good.
apiVersion: gpucloud.dev/v1
kind: GpuTopology
metadata: {name: default}
spec: {nodeClasses: [{name: spot, matchLabels: {k: spot}}, {name: res}]}
---
apiVersion: v1
kind: Node
metadata: {name: s1, labels: {k: spot}}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: s2, labels: {k: spot}}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: r1}
status: {allocatable: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {limit: {gpu@spot: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: o}
spec: {guarantee: {gpu@res: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owner
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, queue: o, gpus: 8, preemptible: false}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s-first
  annotations:
    sim.gpucloud.dev/submit-at: 1s
    sim.gpucloud.dev/runs-for: 700s
    test.gpucloud.dev/attempts: "1-701 Succeeded"
spec: {image: train, queue: a, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: big
  annotations:
    sim.gpucloud.dev/submit-at: 100s
    sim.gpucloud.dev/runs-for: 600s
    test.gpucloud.dev/attempts: "2101-2701 Succeeded"
spec: {image: train, queue: a, gpus: 8}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s0
  annotations:
    sim.gpucloud.dev/submit-at: 1s
    sim.gpucloud.dev/runs-for: 1500s
    test.gpucloud.dev/attempts: "1-1501 Succeeded"
spec: {image: train, queue: a, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s1
  annotations:
    sim.gpucloud.dev/submit-at: 601s
    sim.gpucloud.dev/runs-for: 1500s
    test.gpucloud.dev/attempts: "601-2101 Succeeded"
spec: {image: train, queue: a, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s2
  annotations:
    sim.gpucloud.dev/submit-at: 1201s
    sim.gpucloud.dev/runs-for: 1500s
    test.gpucloud.dev/attempts: "2701-4201 Succeeded"
spec: {image: train, queue: a, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: s3
  annotations:
    sim.gpucloud.dev/submit-at: 1801s
    sim.gpucloud.dev/runs-for: 1500s
    test.gpucloud.dev/attempts: "2701-4201 Succeeded"
spec: {image: train, queue: a, gpus: 2}

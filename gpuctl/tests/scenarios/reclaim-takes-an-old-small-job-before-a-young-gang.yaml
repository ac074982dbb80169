# The gang has done less work than each small job, but it is not stopped for one card.
apiVersion: v1
kind: Node
metadata: {name: n0}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: n2}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: n3}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: n4}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: c}
spec: {guarantee: {gpu: 8}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small0
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 1, queue: b}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small1
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 1, queue: b}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small2
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 1, queue: b}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small3
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 1, queue: b}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small4
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 1, queue: b}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small5
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 1, queue: b}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small6
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, gpus: 1, queue: b}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small7
  annotations:
    test.gpucloud.dev/attempts: "0-36000 Preempted"
spec: {image: train, gpus: 1, queue: b}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: gang
  annotations:
    sim.gpucloud.dev/submit-at: 35000s
    test.gpucloud.dev/attempts: "35000-"
spec: {image: train, gpus: 8, queue: a, workers: 4}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: owner
  annotations:
    sim.gpucloud.dev/submit-at: 36000s
    test.gpucloud.dev/attempts: "36000-"
spec: {image: train, gpus: 1, queue: c}

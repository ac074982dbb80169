# The large job needs all of the parent's limit, of which a sibling holds a card within its guarantee. Its
# own queue's guarantee is not kept idle meanwhile.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 16}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: lab}
spec: {guarantee: {gpu: 6}, limit: {gpu: 6}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: a}
spec: {parent: lab, guarantee: {gpu: 3}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: b}
spec: {parent: lab, guarantee: {gpu: 3}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: other
  annotations:
    test.gpucloud.dev/attempts: "0-"
spec: {image: train, queue: b, gpus: 1, preemptible: false}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: large
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: a, gpus: 6}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: small
  annotations:
    sim.gpucloud.dev/submit-at: 1h
    test.gpucloud.dev/attempts: "3600-"
spec: {image: train, queue: a, gpus: 2}

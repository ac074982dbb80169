# A large job waits for each pool. Each has a reservation, so no small job with no time limit gets ahead
# in any.
apiVersion: v1
kind: Node
metadata: {name: a, labels: {pool: a}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: b, labels: {pool: b}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Node
metadata: {name: c, labels: {pool: c}}
status: {allocatable: {nvidia.com/gpu: 4}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: a-running
  annotations:
    test.gpucloud.dev/attempts: "0-72000 TimedOut"
spec: {image: train, gpus: 2, timeLimit: 20h, template: {spec: {nodeSelector: {pool: a}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: a-large
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "72000-"
spec: {image: train, gpus: 4, template: {spec: {nodeSelector: {pool: a}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: a-small
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, gpus: 2, template: {spec: {nodeSelector: {pool: a}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: b-running
  annotations:
    test.gpucloud.dev/attempts: "0-7200 TimedOut"
spec: {image: train, gpus: 2, timeLimit: 2h, template: {spec: {nodeSelector: {pool: b}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: b-large
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "7200-"
spec: {image: train, gpus: 4, template: {spec: {nodeSelector: {pool: b}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: b-small
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, gpus: 2, template: {spec: {nodeSelector: {pool: b}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: c-running
  annotations:
    test.gpucloud.dev/attempts: "0-3600 TimedOut"
spec: {image: train, gpus: 2, timeLimit: 1h, template: {spec: {nodeSelector: {pool: c}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: c-large
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "3600-"
spec: {image: train, gpus: 4, template: {spec: {nodeSelector: {pool: c}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: c-small
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, gpus: 2, template: {spec: {nodeSelector: {pool: c}}}}

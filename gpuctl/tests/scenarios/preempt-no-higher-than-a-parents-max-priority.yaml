# A child cannot raise its parent's maxPriority, and has it without naming one.
apiVersion: v1
kind: Node
metadata: {name: a, labels: {pool: a}}
status: {allocatable: {nvidia.com/gpu: 2}}
---
apiVersion: v1
kind: Node
metadata: {name: b, labels: {pool: b}}
status: {allocatable: {nvidia.com/gpu: 2}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: department}
spec: {maxPriority: 5}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: silent}
spec: {parent: department}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: bold}
spec: {parent: department, maxPriority: 50}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: silent-four
  annotations:
    test.gpucloud.dev/attempts: "0-60 Preempted"
spec: {image: train, queue: silent, gpus: 2, priority: 4, template: {spec: {nodeSelector: {pool: a}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: silent-six
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "60-"
spec: {image: train, queue: silent, gpus: 2, priority: 6, template: {spec: {nodeSelector: {pool: a}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: silent-forty
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: silent, gpus: 2, priority: 40, template: {spec: {nodeSelector: {pool: a}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: bold-four
  annotations:
    test.gpucloud.dev/attempts: "0-60 Preempted"
spec: {image: train, queue: bold, gpus: 2, priority: 4, template: {spec: {nodeSelector: {pool: b}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: bold-six
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    test.gpucloud.dev/attempts: "60-"
spec: {image: train, queue: bold, gpus: 2, priority: 6, template: {spec: {nodeSelector: {pool: b}}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: bold-forty
  annotations:
    sim.gpucloud.dev/submit-at: 2m
    test.gpucloud.dev/attempts: "never"
spec: {image: train, queue: bold, gpus: 2, priority: 40, template: {spec: {nodeSelector: {pool: b}}}}

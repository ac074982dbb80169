# Jobs with no class have the default one. The job that states a low priority does not get that of its
# class.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 8}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: usual}
value: 10
globalDefault: true
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 100
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata: {name: running, annotations: {test.gpucloud.dev/attempts: 0-120 Preempted}}
spec: {image: train, gpus: 8}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: modest
  annotations: {sim.gpucloud.dev/submit-at: 60s, test.gpucloud.dev/attempts: never}
spec: {image: train, gpus: 8, priority: 5, template: {spec: {priorityClassName: urgent}}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: urgent
  annotations: {sim.gpucloud.dev/submit-at: 120s, test.gpucloud.dev/attempts: 120-}
spec: {image: train, gpus: 8, template: {spec: {priorityClassName: urgent}}}

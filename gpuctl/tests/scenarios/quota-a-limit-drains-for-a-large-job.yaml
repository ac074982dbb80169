# Small jobs with no time limit overlap under the limit. Once the large job has waited ten minutes, no
# more of them pass it.
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {nvidia.com/gpu: 16}}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata: {name: team}
spec: {limit: {gpu: 6}}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: first
  annotations:
    sim.gpucloud.dev/runs-for: 8m
    test.gpucloud.dev/attempts: "0-480 Succeeded"
spec: {image: train, queue: team, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: large
  annotations:
    sim.gpucloud.dev/submit-at: 1m
    sim.gpucloud.dev/runs-for: 5m
    test.gpucloud.dev/attempts: "1020-1320 Succeeded"
spec: {image: train, queue: team, gpus: 6}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: second
  annotations:
    sim.gpucloud.dev/submit-at: 5m
    sim.gpucloud.dev/runs-for: 8m
    test.gpucloud.dev/attempts: "300-780 Succeeded"
spec: {image: train, queue: team, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: third
  annotations:
    sim.gpucloud.dev/submit-at: 9m
    sim.gpucloud.dev/runs-for: 8m
    test.gpucloud.dev/attempts: "540-1020 Succeeded"
spec: {image: train, queue: team, gpus: 2}
---
apiVersion: gpucloud.dev/v1
kind: GpuJob
metadata:
  name: held
  annotations:
    sim.gpucloud.dev/submit-at: 14m
    sim.gpucloud.dev/runs-for: 8m
    test.gpucloud.dev/attempts: "1320-1800 Succeeded"
spec: {image: train, queue: team, gpus: 2}

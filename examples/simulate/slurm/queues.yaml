# A queue for each account of sacct.txt. Jobs with no account go into default.
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata:
  name: vision
spec:
  guarantee: {gpu/a100: 8}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata:
  name: physics
spec:
  guarantee: {gpu/v100: 1}
  limit: {gpu: 1}
---
apiVersion: gpucloud.dev/v1
kind: GpuQueue
metadata:
  name: default
spec:
  guarantee: {gpu/a100: 4}

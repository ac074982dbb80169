# Runs `gpuctl probe` on one GPU of the cluster. See docs/administrators/probes.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: gpu-probe
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 1800
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      schedulerName: gpujob
      automountServiceAccountToken: false
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: probe
          # Where you pushed the image that the Dockerfile builds.
          image: registry.example/gpujob:0.1.0
          command: [gpuctl]
          # For example [probe, --expect, time-slicing, -o, json].
          args: [probe]
          env:
            # Has NVIDIA's container runtime mount libcuda and NVML.
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
            # GKE mounts them here instead.
            - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
            - {name: CUDA_CACHE_PATH, value: /probe/cache}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            # Name the resource that your tenants get: nvidia.com/gpu.shared, nvidia.com/mig-1g.10gb.
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: probe, mountPath: /probe}
      volumes:
        - {name: probe, emptyDir: {}}

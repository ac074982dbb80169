# Runs `gpuctl probe` on one GPU of the cluster. No image of gpuctl is published, so the pod waits
# ten minutes for you to copy the binary in. docs/administrators/probes.md has the commands.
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
      automountServiceAccountToken: false
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: probe
          # Any image whose glibc is as new as that of the machine that built gpuctl.
          image: debian:13-slim
          command:
            - sh
            - -c
            - |
              for _ in $(seq 600); do
                [ -x /probe/gpuctl ] && exec /probe/gpuctl "$@"
                sleep 1
              done
              echo "no binary was copied to /probe/gpuctl" >&2
              exit 1
            - gpuctl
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

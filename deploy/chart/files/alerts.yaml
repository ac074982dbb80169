# Written by scripts/generate from deploy/monitoring/alerts.yaml. Do not edit.
# docs/administrators/runbook.md has an entry for each.
groups:
  - name: gpujob
    rules:
      - alert: GpuJobOperatorHasNoLeader
        expr: absent(leader_election_master_status{name="gpujob-operator"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the operator leads, so no job starts.
          description: Running workers go on. Run `gpuctl doctor`, and read the replicas' /readyz.

      - alert: GpuJobReconcilesFail
        expr: >-
          sum(rate(controller_runtime_reconcile_errors_total{controller="gpujob"}[10m]))
          / sum(rate(controller_runtime_reconcile_total{controller="gpujob"}[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the operator's work on jobs fails.
          description: The leader's log names the requests. Look for a webhook that is down, or a missing permission.

      - alert: GpuJobWaitsLong
        expr: max by (queue) (gpujob_longest_wait_seconds) > 24 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A job in queue {{ $labels.queue }} has waited for over a day.
          description: "`gpuctl why JOB` says what blocks it."

      - alert: GpuQueueIsMisconfigured
        expr: max by (queue) (gpujob_queue_problems) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} reports a problem.
          description: "`kubectl describe gpuqueue {{ $labels.queue }}` gives the cause."

      - alert: GpuCardsAreFragmented
        expr: >-
          sum by (type) (gpujob_cards_fragmented) / sum by (type) (gpujob_cards) > 0.2
          and on () sum(gpujob_waiting_jobs{reason="InsufficientResources"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Jobs wait for room while over a fifth of the {{ $labels.type }} cards are free on partly used nodes.
          description: "`gpuctl usage` shows the nodes. Time limits on small jobs let nodes be reserved for large ones."

      - alert: GpuJobsAreEvictedOften
        expr: sum by (queue) (increase(gpujob_evictions_total[1h])) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 30 gangs of queue {{ $labels.queue }} were preempted in an hour.
          description: Raise the queue's minRuntime or its guarantee.

      # For each workload, the cards and MIG instances that NVIDIA's DCGM exporter finds idle. The exporter's
      # pod labels have three spellings, and the last that is set wins. The join drops free cards, which
      # Prometheus labels with the exporter's own pod.
      - alert: GpuCardsAreIdle
        expr: >-
          sum by (workload_namespace, workload, queue, user) (
            count by (workload_namespace, workload_pod) (max by (workload_namespace, workload_pod, gpu, GPU_I_ID) (
              label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
                avg_over_time(DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""}[15m]) / 100
                or ignoring (pod_uid) avg_over_time(dcgm_gpu_utilization{GPU_I_ID=""}[15m]) / 100
                or ignoring (pod_uid) avg_over_time(DCGM_FI_PROF_GR_ENGINE_ACTIVE[15m])
                or ignoring (pod_uid) avg_over_time(dcgm_fi_prof_gr_engine_active[15m]),
                "workload_namespace", "$1", "namespace", "(.+)"), "workload_pod", "$1", "pod", "(.+)"),
                "workload_namespace", "$1", "pod_namespace", "(.+)"), "workload_pod", "$1", "pod_name", "(.+)"),
                "workload_namespace", "$1", "exported_namespace", "(.+)"), "workload_pod", "$1", "exported_pod", "(.+)")
            ) < 0.05)
            * on (workload_namespace, workload_pod) group_left (workload, queue, user)
            topk by (workload_namespace, workload_pod) (1, max_over_time(gpujob_pod_gpus[5m]) > bool 0)
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload_namespace }}/{{ $labels.workload }} has held idle cards for an hour, now {{ $value }}."
          description: They are under 5% busy. `gpuctl usage --prometheus ADDRESS` shows where. Ask its user to stop it, or to take fewer cards.

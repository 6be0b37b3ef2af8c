# A failure that the cluster repairs by itself wakes nobody. docs/operations.md says what to do
# about each of these. A cluster is one Prometheus job.
groups:
  - name: gradwell
    rules:
      - alert: GradwellNoMaster
        expr: >
          (count by (job) (up{role="master"}) unless on (job) gradwell_master_active == 1)
          or absent(up{role="master"})
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No master is handing out tasks or repairing failures}

      - alert: GradwellShardsLost
        expr: max by (job) (gradwell_lost_shards) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} shards have no copy"}

      - alert: GradwellDataLeftOut
        expr: max by (job, dataset) (gradwell_tasks{state="given_up"}) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} tasks of {{ $labels.dataset }} were given up"}

      - alert: GradwellCopiesMissing
        expr: max by (job) (gradwell_missing_copies) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} copies of shards are missing"}

      - alert: GradwellTrainingStalled
        expr: >
          sum by (job) (gradwell_tasks{state=~"waiting|in_progress"}) > 0
          and sum by (job) (rate(gradwell_trained_rows_total[5m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Tasks are left, and no row is being trained"}

      - alert: GradwellValueNotFinite
        # Only NaN and the infinities do not give zero.
        expr: count by (job, name) (gradwell_logged_value * 0 != 0)
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.name }} is not finite"}

      - alert: GradwellCheckpointsFailing
        expr: >
          max by (job) (gradwell_checkpoint_failing) == 1
          or max by (job) (
            gradwell_checkpoint_age_seconds
            / (gradwell_checkpoint_interval_seconds + gradwell_checkpoint_duration_seconds)
          ) > 3
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Checkpoints are failing or late}

      - alert: GradwellSpillDiskFull
        expr: gradwell_server_spill_full == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The disk of --spill-dir is full on {{ $labels.instance }}"}

      - alert: GradwellServerNearlyFull
        expr: (gradwell_server_memory_bytes - gradwell_server_cache_bytes) / gradwell_server_memory_limit_bytes > 0.9
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has used {{ $value | humanizePercentage }} of its memory"}

      - alert: GradwellReplicaBehind
        expr: gradwell_replica_lag_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} serves weights that are {{ $value | humanizeDuration }} old"}

      - alert: GradwellStreamBehind
        expr: max by (job, dataset) (gradwell_stream_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Stream {{ $labels.dataset }} is {{ $value | humanizeDuration }} behind"}

      - alert: GradwellStreamSetsDataAside
        expr: max by (job, dataset) (increase(gradwell_stream_set_aside_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Stream {{ $labels.dataset }} has left out data that it could not train"}

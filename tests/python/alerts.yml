# For `promtool test rules`. Each rule is seen quiet, and then firing.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: a takeover is quiet, and no master at all is not
    interval: 1m
    input_series:
      - {series: 'up{job="a", role="master", instance="x"}', values: 1 1 0x10}
      - {series: 'up{job="a", role="master", instance="y"}', values: 1x5 0x6}
      - {series: 'gradwell_master_active{job="a", instance="x"}', values: 1 1 stale}
      - {series: 'gradwell_master_active{job="a", instance="y"}', values: 0 0 0 1 1 1 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: GradwellNoMaster}
      - eval_time: 7m
        alertname: GradwellNoMaster
        exp_alerts:
          - exp_labels: {job: a, severity: critical}
            exp_annotations: {summary: No master is handing out tasks or repairing failures}

  - name: a repair is quiet, and one that does not end is not
    interval: 1m
    input_series:
      - {series: 'gradwell_missing_copies{job="a"}', values: 0 43 20 0 0 43x10}
      - {series: 'gradwell_lost_shards{job="a"}', values: 0 2 0 0 0 2x10}
      - {series: 'gradwell_tasks{job="a", dataset="clicks", state="given_up"}', values: 0x5 2x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: GradwellCopiesMissing}
      - {eval_time: 1m, alertname: GradwellShardsLost}
      - {eval_time: 2m, alertname: GradwellDataLeftOut}
      - eval_time: 11m
        alertname: GradwellCopiesMissing
        exp_alerts:
          - exp_labels: {job: a, severity: warning}
            exp_annotations: {summary: 43 copies of shards are missing}
      - eval_time: 11m
        alertname: GradwellShardsLost
        exp_alerts:
          - exp_labels: {job: a, severity: critical}
            exp_annotations: {summary: 2 shards have no copy}
      - eval_time: 11m
        alertname: GradwellDataLeftOut
        exp_alerts:
          - exp_labels: {job: a, dataset: clicks, severity: critical}
            exp_annotations: {summary: 2 tasks of clicks were given up}

  - name: training that has ended has not stalled
    interval: 1m
    input_series:
      - {series: 'gradwell_tasks{job="ended", state="waiting"}', values: 5 3 0x20}
      - {series: 'gradwell_trained_rows_total{job="ended"}', values: 0 10 20x20}
      - {series: 'gradwell_tasks{job="busy", state="waiting"}', values: 100-1x22}
      - {series: 'gradwell_trained_rows_total{job="busy"}', values: 0+10x22}
      - {series: 'gradwell_tasks{job="stuck", state="in_progress"}', values: 1x22}
      - {series: 'gradwell_trained_rows_total{job="stuck"}', values: 0 10 20x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: GradwellTrainingStalled
        exp_alerts:
          - exp_labels: {job: stuck, severity: warning}
            exp_annotations: {summary: "Tasks are left, and no row is being trained"}

  - name: values that are not finite
    interval: 1m
    input_series:
      - {series: 'gradwell_logged_value{job="a", name="auc"}', values: 0.9x5}
      - {series: 'gradwell_logged_value{job="a", name="loss"}', values: 0.3 Inf NaN NaN NaN}
    alert_rule_test:
      - eval_time: 2m
        alertname: GradwellValueNotFinite
        exp_alerts:
          - exp_labels: {job: a, name: loss, severity: warning}
            exp_annotations: {summary: loss is not finite}

  - name: checkpoints that take long are not late
    interval: 1m
    input_series:
      - {series: 'gradwell_checkpoint_age_seconds{job="large"}', values: 0+60x30}
      - {series: 'gradwell_checkpoint_interval_seconds{job="large"}', values: 60x30}
      - {series: 'gradwell_checkpoint_duration_seconds{job="large"}', values: 900x30}
      - {series: 'gradwell_checkpoint_age_seconds{job="late"}', values: 0+60x30}
      - {series: 'gradwell_checkpoint_interval_seconds{job="late"}', values: 60x30}
      - {series: 'gradwell_checkpoint_duration_seconds{job="late"}', values: 5x30}
      - {series: 'gradwell_checkpoint_failing{job="failing"}', values: 1x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: GradwellCheckpointsFailing
        exp_alerts:
          - exp_labels: {job: late, severity: warning}
            exp_annotations: {summary: Checkpoints are failing or late}
          - exp_labels: {job: failing, severity: warning}
            exp_annotations: {summary: Checkpoints are failing or late}

  - name: a server that fills up
    interval: 1m
    input_series:
      - {series: 'gradwell_server_memory_bytes{instance="x"}', values: 50 80 89 95 95}
      - {series: 'gradwell_server_memory_limit_bytes{instance="x"}', values: 100x4}
      - {series: 'gradwell_server_cache_bytes{instance="x"}', values: 0x4}
      - {series: 'gradwell_server_memory_bytes{instance="spills"}', values: 95x4}
      - {series: 'gradwell_server_memory_limit_bytes{instance="spills"}', values: 100x4}
      - {series: 'gradwell_server_cache_bytes{instance="spills"}', values: 50x4}
      - {series: 'gradwell_server_spill_full{instance="spills"}', values: 0 0 0 1 1}
    alert_rule_test:
      - {eval_time: 2m, alertname: GradwellServerNearlyFull}
      - eval_time: 4m
        alertname: GradwellSpillDiskFull
        exp_alerts:
          - exp_labels: {instance: spills, severity: warning}
            exp_annotations: {summary: The disk of --spill-dir is full on spills}
      - eval_time: 4m
        alertname: GradwellServerNearlyFull
        exp_alerts:
          - exp_labels: {instance: x, severity: warning}
            exp_annotations: {summary: x has used 95% of its memory}

  - name: a serving replica that falls behind
    interval: 1m
    input_series:
      - {series: 'gradwell_replica_lag_seconds{instance="x"}', values: 0.2 90 0.2 0+60x10}
    alert_rule_test:
      - {eval_time: 7m, alertname: GradwellReplicaBehind}
      - eval_time: 13m
        alertname: GradwellReplicaBehind
        exp_alerts:
          - exp_labels: {instance: x, severity: warning}
            exp_annotations: {summary: x serves weights that are 10m 0s old}

  - name: a stream that falls behind, and sets a row aside
    interval: 1m
    input_series:
      - {series: 'gradwell_stream_lag_seconds{job="j", dataset="d"}', values: 0 400 0 0+120x10}
      - {series: 'gradwell_stream_set_aside_total{job="j", dataset="d"}', values: 5x9 6x3}
    alert_rule_test:
      - {eval_time: 8m, alertname: GradwellStreamBehind}
      - {eval_time: 8m, alertname: GradwellStreamSetsDataAside}
      - eval_time: 13m
        alertname: GradwellStreamBehind
        exp_alerts:
          - exp_labels: {job: j, dataset: d, severity: warning}
            exp_annotations: {summary: Stream d is 20m 0s behind}
      - eval_time: 13m
        alertname: GradwellStreamSetsDataAside
        exp_alerts:
          - exp_labels: {job: j, dataset: d, severity: warning}
            exp_annotations: {summary: Stream d has left out data that it could not train}

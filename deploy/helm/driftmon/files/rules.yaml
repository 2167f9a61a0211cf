# Generated from deploy/prometheus/rules.yaml by `python -m deploy.generate`. Do not edit.
groups:
- name: driftmon
  rules:
  - record: driftmon:replica_traffic
    expr: |
      ((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9)
      and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:replica_share
    expr: |
      (driftmon:replica_traffic
      / on (namespace, monitor) group_left () sum by (namespace, monitor) (driftmon:replica_traffic))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:pooled_value
    expr: |
      (sum by (namespace, monitor, signal) (driftmon_window_value * on (namespace, monitor, instance) group_left () driftmon:replica_share))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:pooled_limit
    expr: |
      (sum by (namespace, monitor, signal) (driftmon_window_limit * on (namespace, monitor, instance) group_left () driftmon:replica_share))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:test_deviation
    expr: |
      (sum by (namespace, monitor, signal, feature, test) (
        (driftmon_test_share_ratio - driftmon_test_baseline_ratio)
        * on (namespace, monitor, instance) group_left () driftmon:replica_share
      ))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:test_over_limit
    expr: |
      (driftmon:test_deviation
      and sum by (namespace, monitor, signal, feature, test) (
        driftmon_test_share_ratio * on (namespace, monitor, instance) group_left () driftmon:replica_share
      ) >= min by (namespace, monitor, signal, feature, test) (driftmon_test_limit_ratio > driftmon_test_baseline_ratio)
      or driftmon:test_deviation
      <= max by (namespace, monitor, signal, feature, test) (driftmon_test_limit_ratio - driftmon_test_baseline_ratio < 0))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:largest_changes
    expr: |
      (driftmon:test_deviation + avg by (namespace, monitor, signal, feature, test) (driftmon_test_baseline_ratio)
      and topk by (namespace, monitor) (3, topk by (namespace, monitor, feature) (1, abs(driftmon:test_over_limit))))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:covered
    expr: |
      (sum by (namespace, monitor) (driftmon:replica_share and on (namespace, monitor, instance) driftmon_window_rows) > 0.9)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:error_over_limit
    expr: |
      (sum by (namespace, monitor) (
        (driftmon_window_value{signal="error"} - driftmon_window_limit{signal="error"})
        * on (namespace, monitor, instance) group_left () driftmon:replica_traffic
      ) > 0
      and driftmon:covered)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:other_over_limit
    expr: |
      (group by (namespace, monitor) (
        driftmon:pooled_value{signal!="error"} > driftmon:pooled_limit
          unless on (namespace, monitor, signal) driftmon_test_share_ratio
        or driftmon:test_over_limit
      )
      and driftmon:covered)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:anchor_ratio
    expr: |
      (sum by (namespace, monitor) (driftmon_anchor_error * on (namespace, monitor, instance) driftmon:replica_share)
      / sum by (namespace, monitor) (driftmon_anchor_limit * on (namespace, monitor, instance) driftmon:replica_share))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:fault_share
    expr: |
      (sum by (namespace, monitor, feature, fault) (
        group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault)
        * on (namespace, monitor, instance) group_left () driftmon:replica_share
      ))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:broken
    expr: |
      (group by (namespace, monitor) (driftmon_state{state="broken"} == 1)
      and group by (namespace, monitor) (
        driftmon:fault_share{fault!~"missing|rescaled|stuck|spike"}
        or driftmon:fault_share{fault=~"missing|rescaled"} > 0.5
        or driftmon:fault_share{fault=~"stuck|spike"} > 0.9
          and stddev by (namespace, monitor, feature, fault) (driftmon_feature_fault) == 0
        or driftmon:error_over_limit
      ))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:drifted_version
    expr: |
      (group by (namespace, monitor, version) (
        driftmon_model_info and on (namespace, monitor, instance) driftmon_state{state="drifted"} == 1
      )
      and on (namespace, monitor) driftmon:error_over_limit)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:moved
    expr: |
      (group by (namespace, monitor) (driftmon_state{state=~"shifted|drifted|broken"} == 1 or driftmon_window_partial == 1)
      and driftmon:other_over_limit
      or group by (namespace, monitor) (
        driftmon_segment_score and on (namespace, monitor, instance) driftmon_state{state=~"shifted|drifted|broken"} == 1
      ))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:drifted
    expr: |
      (group by (namespace, monitor) (
        driftmon:drifted_version
        or last_over_time(driftmon:drifted_version[1h:2m])
          and on (namespace, monitor, version) driftmon_model_info
          and on (namespace, monitor) driftmon:moved
        or last_over_time(driftmon_job_info{phase="holding"}[2m]) and on (namespace, monitor, instance) driftmon_job_info
      )
      unless driftmon:broken)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:shifted
    expr: |
      (driftmon:moved unless (driftmon:broken or driftmon:drifted))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:projection_stale
    expr: |
      (group by (namespace, monitor) (
        time() - driftmon_projection_current_timestamp_seconds > 3 * driftmon_projection_interval_seconds + 120
      ))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - record: driftmon:stale
    expr: |
      (group by (namespace, monitor) (
        driftmon_state{state="stale"} == 1 or driftmon_source_up == 0
        or sum by (namespace, monitor) (driftmon_source_partitions) == 0 and on (namespace, monitor) driftmon_model_info
      )
      unless group by (namespace, monitor) (
        driftmon_state{state!~"warming|stale"} == 1
        or driftmon_state{state="warming"} == 1
          and on (namespace, monitor, instance) time() - driftmon_last_row_timestamp_seconds < 60
      ))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
  - alert: DriftmonDrifted
    expr: |
      (driftmon:drifted)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 2m
    keep_firing_for: 5m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }}: the data has drifted from the model'
      description: The model no longer describes the rows. Run `driftmon explain`. An automatic refit learns the change after `refit.promote_after`, unless someone runs `driftmon pause`.
      features: '{{ range printf "sort_desc(topk(3, sum by (feature) (driftmon_feature_contribution_ratio{namespace=%q, monitor=%q})))" $labels.namespace $labels.monitor | query }}{{ .Labels.feature }} {{ end }}'
      change: '{{ range printf "driftmon:largest_changes{namespace=%q, monitor=%q}" $labels.namespace $labels.monitor | query }}{{ .Value | humanizePercentage }} of rows {{ with .Labels.feature }}have {{ . }}{{ else }}are{{ end }} {{ .Labels.test }}; it was {{ range printf "avg(driftmon_test_baseline_ratio{namespace=%q, monitor=%q, feature=%q, test=%q})" $labels.namespace $labels.monitor .Labels.feature .Labels.test | query }}{{ .Value | humanizePercentage }}{{ end }}. {{ end }}'
      segments: '{{ range printf "sort_desc(topk(3, max by (column, value, features) (driftmon_segment_score{namespace=%q, monitor=%q})))" $labels.namespace $labels.monitor | query }}{{ .Labels.column }} = {{ .Labels.value }} ({{ .Labels.features }}) {{ end }}'
      runbook_url: docs/runbook.md#driftmondrifted
  - alert: DriftmonBrokenInput
    expr: |
      (driftmon:broken)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 2m
    keep_firing_for: 5m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }}: the input is broken'
      description: The rows have the signature of a pipeline fault. Run `driftmon explain`. No refit will start by itself.
      features: '{{ range printf "topk(3, count by (feature, fault) (driftmon_feature_fault{namespace=%q, monitor=%q}))" $labels.namespace $labels.monitor | query }}{{ .Labels.feature }} ({{ .Labels.fault }}) {{ end }}'
      change: '{{ range printf "driftmon:largest_changes{namespace=%q, monitor=%q}" $labels.namespace $labels.monitor | query }}{{ .Value | humanizePercentage }} of rows {{ with .Labels.feature }}have {{ . }}{{ else }}are{{ end }} {{ .Labels.test }}; it was {{ range printf "avg(driftmon_test_baseline_ratio{namespace=%q, monitor=%q, feature=%q, test=%q})" $labels.namespace $labels.monitor .Labels.feature .Labels.test | query }}{{ .Value | humanizePercentage }}{{ end }}. {{ end }}'
      segments: '{{ range printf "sort_desc(topk(3, max by (column, value, features) (driftmon_segment_score{namespace=%q, monitor=%q})))" $labels.namespace $labels.monitor | query }}{{ .Labels.column }} = {{ .Labels.value }} ({{ .Labels.features }}) {{ end }}'
      runbook_url: docs/runbook.md#driftmonbrokeninput
  - alert: DriftmonStale
    expr: |
      (driftmon:stale)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 2m
    keep_firing_for: 5m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }}: no rows are arriving'
      description: The producers have stopped or the broker cannot be read, so drift would go unseen.
      runbook_url: docs/runbook.md#driftmonstale
  - alert: DriftmonAbsent
    expr: |
      (group by (namespace, monitor) (
        last_over_time(driftmon_state[1d]) or up{job="driftmon"} unless on (namespace, instance) driftmon_state
      )
      unless group by (namespace, monitor) (driftmon_state))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
      or on (namespace, monitor) (label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "") unless on (namespace, monitor) driftmon_state)
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }}: no watcher answers'
      description: Prometheus can scrape no replica, so every other alert of this monitor is blind.
      runbook_url: docs/runbook.md#driftmonabsent
  - alert: DriftmonNoModel
    expr: |
      (group by (namespace, monitor) (driftmon_state) unless group by (namespace, monitor) (driftmon_model_info))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 15m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }}: no model to watch with'
      description: The store is empty or cannot be read, so no row is scored.
      runbook_url: docs/runbook.md#driftmonnomodel
  - alert: DriftmonShifted
    expr: |
      (driftmon:shifted)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 5m
    keep_firing_for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: the data has shifted'
      description: The model still reconstructs the rows, but their distribution has changed. Run `driftmon explain`.
      features: '{{ range printf "sort_desc(topk(3, sum by (feature) (driftmon_feature_contribution_ratio{namespace=%q, monitor=%q})))" $labels.namespace $labels.monitor | query }}{{ .Labels.feature }} {{ end }}'
      change: '{{ range printf "driftmon:largest_changes{namespace=%q, monitor=%q}" $labels.namespace $labels.monitor | query }}{{ .Value | humanizePercentage }} of rows {{ with .Labels.feature }}have {{ . }}{{ else }}are{{ end }} {{ .Labels.test }}; it was {{ range printf "avg(driftmon_test_baseline_ratio{namespace=%q, monitor=%q, feature=%q, test=%q})" $labels.namespace $labels.monitor .Labels.feature .Labels.test | query }}{{ .Value | humanizePercentage }}{{ end }}. {{ end }}'
      segments: '{{ range printf "sort_desc(topk(3, max by (column, value, features) (driftmon_segment_score{namespace=%q, monitor=%q})))" $labels.namespace $labels.monitor | query }}{{ .Labels.column }} = {{ .Labels.value }} ({{ .Labels.features }}) {{ end }}'
      runbook_url: docs/runbook.md#driftmonshifted
  - alert: DriftmonFallingBehind
    expr: |
      (group by (namespace, monitor) (
        sum by (namespace, monitor) (driftmon_source_lag_rows)
        > 1000 + 300 * sum by (namespace, monitor) (rate(driftmon_rows_total[5m]))
      )
      unless driftmon:stale)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: falling behind the topic'
      description: The backlog would take over five minutes to read, so verdicts are about the past.
      runbook_url: docs/runbook.md#driftmonfallingbehind
  - alert: DriftmonPartitionsOffline
    expr: |
      (group by (namespace, monitor) (driftmon_source_partitions_offline > 0) unless driftmon:stale)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: some partitions cannot be read'
      description: They have no leader, or their leader does not answer. Drift in their rows would go unseen.
      runbook_url: docs/runbook.md#driftmonpartitionsoffline
  - alert: DriftmonStoreDown
    expr: |
      (group by (namespace, monitor) (driftmon_store_up == 0 and on (namespace, monitor, instance) driftmon_model_info))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: the store cannot be reached'
      description: Scoring goes on, but a watcher can neither request a refit nor follow the pin.
      runbook_url: docs/runbook.md#driftmonstoredown
  - alert: DriftmonJobFailed
    expr: |
      (group by (namespace, monitor) (
        driftmon_last_job_info{outcome="failed"}
        and on (namespace, monitor, instance) time() - driftmon_last_job_timestamp_seconds < 6 * 3600
      ))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: a job failed'
      description: The pin did not move. The history gives the cause.
      runbook_url: docs/runbook.md#driftmonjobfailed
  - alert: DriftmonJobStuck
    expr: |
      (group by (namespace, monitor) (
        driftmon_job_info{phase=~"requested|stalled"}
        or driftmon_job_info{phase="running"}
          and on (namespace, monitor, instance) time() - driftmon_job_requested_timestamp_seconds > 12 * 3600
          unless on (namespace, monitor, instance) time() - driftmon_job_promote_timestamp_seconds < 12 * 3600
      ))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: a job is stuck'
      description: No worker has taken the job, its worker has gone silent, or it is over 12 hours old.
      runbook_url: docs/runbook.md#driftmonjobstuck
  - alert: DriftmonRefitRejected
    expr: |
      (group by (namespace, monitor) (
        driftmon_last_job_info{outcome=~"rejected|refused|expired"}
        and on (namespace, monitor, instance) time() - driftmon_last_job_timestamp_seconds < 6 * 3600
      ))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: a refit was rejected'
      description: A gate refused the candidate, or there were too few rows, so the old model stays.
      runbook_url: docs/runbook.md#driftmonrefitrejected
  - alert: DriftmonAwaitingApproval
    expr: |
      (group by (namespace, monitor) (driftmon_candidate_info))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: a refit awaits approval'
      description: A candidate is ready, and waits for someone to promote or cancel it.
      runbook_url: docs/runbook.md#driftmonawaitingapproval
  - alert: DriftmonVersionsDiffer
    expr: |
      (group by (namespace, monitor) (
        count by (namespace, monitor) (group by (namespace, monitor, version) (driftmon_model_info)) > 1
      ))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: replicas are on different versions'
      description: Some replica has not followed the pin, so the pooled figures mix models.
      runbook_url: docs/runbook.md#driftmonversionsdiffer
  - alert: DriftmonProjectionsBehind
    expr: |
      (group by (namespace, monitor) (
        driftmon_projection_behind == 1 or time() - driftmon_projection_checked_timestamp_seconds > 3 * 3600
      )
      unless driftmon:projection_stale)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: stored projections are behind'
      description: Changes to the raw vectors have not reached a target's projections, or no worker is checking.
      runbook_url: docs/runbook.md#driftmonprojectionsbehind
  - alert: DriftmonProjectionsStale
    expr: |
      (driftmon:projection_stale)
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: stored projections are not being refreshed'
      description: A target has missed three refreshes in a row, so searches miss new items and find deleted ones.
      runbook_url: docs/runbook.md#driftmonprojectionsstale
  - alert: DriftmonRecallFell
    expr: |
      (group by (namespace, monitor) (driftmon_projection_recall_baseline_ratio - driftmon_projection_recall_ratio > 0.05))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 30m
    keep_firing_for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: search on the projections has got worse'
      description: Recall@10 against the raw vectors is more than 0.05 below its baseline.
      runbook_url: docs/runbook.md#driftmonrecallfell
  - alert: DriftmonUnaccepted
    expr: |
      (group by (namespace, monitor) (driftmon_pin_unaccepted == 1))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    keep_firing_for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: an automatic refit has learnt a change that nobody has accepted'
      description: The monitor now takes the change for normal. Accept the new version, or roll back.
      runbook_url: docs/runbook.md#driftmonunaccepted
  - alert: DriftmonReloadFailed
    expr: |
      (group by (namespace, monitor) (
        driftmon_config_reload_success == 0
        or driftmon_model_reload_success == 0 and on (namespace, monitor, instance) driftmon_model_info
      ))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: a new config or model was refused'
      description: The old one stays in force, but only until the watcher restarts.
      runbook_url: docs/runbook.md#driftmonreloadfailed
  - alert: DriftmonModelReplaced
    expr: |
      (group by (namespace, monitor) (
        (driftmon_pin_info unless on (namespace, monitor, version) driftmon_pin_info offset 15m)
        and on (namespace, monitor) driftmon_pin_info offset 15m
      ))
      and on (namespace, monitor) label_replace(label_replace(vector(1), "namespace", `NAMESPACE`, "", ""), "monitor", `MONITOR`, "", "")
    labels:
      severity: info
    annotations:
      summary: '{{ $labels.monitor }}: the model was replaced'
      description: The pin moved in the last 15 minutes. Readers must take the model and its projections together.
      runbook_url: docs/runbook.md#driftmonmodelreplaced

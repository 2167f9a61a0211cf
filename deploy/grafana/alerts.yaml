# Generated from deploy/prometheus/rules.yaml by `python -m deploy.generate`. Do not edit.
apiVersion: 1
groups:
- orgId: 1
  name: driftmon
  folder: driftmon
  interval: 1m
  rules:
  - uid: driftmondrifted
    title: DriftmonDrifted
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: ((group by (namespace, monitor) ( (group by (namespace, monitor, version) ( driftmon_model_info and on (namespace, monitor, instance) driftmon_state{state="drifted"} == 1 ) and on (namespace, monitor) (sum by (namespace, monitor) ( (driftmon_window_value{signal="error"} - driftmon_window_limit{signal="error"}) * on (namespace, monitor, instance) group_left () ((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) ) > 0 and (sum by (namespace, monitor) ((((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) and on (namespace, monitor, instance) driftmon_window_rows) > 0.9))) or last_over_time((group by (namespace, monitor, version) ( driftmon_model_info and on (namespace, monitor, instance) driftmon_state{state="drifted"} == 1 ) and on (namespace, monitor) (sum by (namespace, monitor) ( (driftmon_window_value{signal="error"} - driftmon_window_limit{signal="error"}) * on (namespace, monitor, instance) group_left () ((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) ) > 0 and (sum by (namespace, monitor) ((((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) and on (namespace, monitor, instance) driftmon_window_rows) > 0.9)))[1h:2m]) and on (namespace, monitor, version) driftmon_model_info and on (namespace, monitor) (group by (namespace, monitor) (driftmon_state{state=~"shifted|drifted|broken"} == 1 or driftmon_window_partial == 1) and (group by (namespace, monitor) ( ((sum by (namespace, monitor, signal) (driftmon_window_value * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))))) unless on (signal) (label_replace(vector(1), "signal", "error", "", ""))) > (sum by (namespace, monitor, signal) (driftmon_window_limit * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))))) unless on (namespace, monitor, signal) driftmon_test_share_ratio or ((sum by (namespace, monitor, signal, feature, test) ( (driftmon_test_share_ratio - driftmon_test_baseline_ratio) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) and sum by (namespace, monitor, signal, feature, test) ( driftmon_test_share_ratio * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) ) >= min by (namespace, monitor, signal, feature, test) (driftmon_test_limit_ratio > driftmon_test_baseline_ratio) or (sum by (namespace, monitor, signal, feature, test) ( (driftmon_test_share_ratio - driftmon_test_baseline_ratio) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) <= max by (namespace, monitor, signal, feature, test) (driftmon_test_limit_ratio - driftmon_test_baseline_ratio < 0)) ) and (sum by (namespace, monitor) ((((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) and on (namespace, monitor, instance) driftmon_window_rows) > 0.9)) or group by (namespace, monitor) ( driftmon_segment_score and on (namespace, monitor, instance) driftmon_state{state=~"shifted|drifted|broken"} == 1 )) or last_over_time(driftmon_job_info{phase="holding"}[2m]) and on (namespace, monitor, instance) driftmon_job_info ) unless (group by (namespace, monitor) (driftmon_state{state="broken"} == 1) and group by (namespace, monitor) ( ((sum by (namespace, monitor, feature, fault) ( group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) unless on (fault) (label_replace(vector(1), "fault", "missing", "", "") or label_replace(vector(1), "fault", "rescaled", "", "") or label_replace(vector(1), "fault", "stuck", "", "") or label_replace(vector(1), "fault", "spike", "", ""))) or ((sum by (namespace, monitor, feature, fault) ( group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) and on (fault) (label_replace(vector(1), "fault", "missing", "", "") or label_replace(vector(1), "fault", "rescaled", "", ""))) > 0.5 or ((sum by (namespace, monitor, feature, fault) ( group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) and on (fault) (label_replace(vector(1), "fault", "stuck", "", "") or label_replace(vector(1), "fault", "spike", "", ""))) > 0.9 and stddev by (namespace, monitor, feature, fault) (driftmon_feature_fault) == 0 or (sum by (namespace, monitor) ( (driftmon_window_value{signal="error"} - driftmon_window_limit{signal="error"}) * on (namespace, monitor, instance) group_left () ((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) ) > 0 and (sum by (namespace, monitor) ((((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) and on (namespace, monitor, instance) driftmon_window_rows) > 0.9)) )))) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 2m
    keepFiringFor: 5m
    missing_series_evals_to_resolve: 5
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }}: the data has drifted from the model'
      description: The model no longer describes the rows. Run `driftmon explain`. An automatic refit learns the change after `refit.promote_after`, unless someone runs `driftmon pause`.
      runbook_url: docs/runbook.md#driftmondrifted
  - uid: driftmonbrokeninput
    title: DriftmonBrokenInput
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: ((group by (namespace, monitor) (driftmon_state{state="broken"} == 1) and group by (namespace, monitor) ( ((sum by (namespace, monitor, feature, fault) ( group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) unless on (fault) (label_replace(vector(1), "fault", "missing", "", "") or label_replace(vector(1), "fault", "rescaled", "", "") or label_replace(vector(1), "fault", "stuck", "", "") or label_replace(vector(1), "fault", "spike", "", ""))) or ((sum by (namespace, monitor, feature, fault) ( group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) and on (fault) (label_replace(vector(1), "fault", "missing", "", "") or label_replace(vector(1), "fault", "rescaled", "", ""))) > 0.5 or ((sum by (namespace, monitor, feature, fault) ( group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) and on (fault) (label_replace(vector(1), "fault", "stuck", "", "") or label_replace(vector(1), "fault", "spike", "", ""))) > 0.9 and stddev by (namespace, monitor, feature, fault) (driftmon_feature_fault) == 0 or (sum by (namespace, monitor) ( (driftmon_window_value{signal="error"} - driftmon_window_limit{signal="error"}) * on (namespace, monitor, instance) group_left () ((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) ) > 0 and (sum by (namespace, monitor) ((((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) and on (namespace, monitor, instance) driftmon_window_rows) > 0.9)) ))) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 2m
    keepFiringFor: 5m
    missing_series_evals_to_resolve: 5
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }}: the input is broken'
      description: The rows have the signature of a pipeline fault. Run `driftmon explain`. No refit will start by itself.
      runbook_url: docs/runbook.md#driftmonbrokeninput
  - uid: driftmonstale
    title: DriftmonStale
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: ((group by (namespace, monitor) ( driftmon_state{state="stale"} == 1 or driftmon_source_up == 0 or sum by (namespace, monitor) (driftmon_source_partitions) == 0 and on (namespace, monitor) driftmon_model_info ) unless group by (namespace, monitor) ( driftmon_state{state!~"warming|stale"} == 1 or driftmon_state{state="warming"} == 1 and on (namespace, monitor, instance) time() - driftmon_last_row_timestamp_seconds < 60 ))) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 2m
    keepFiringFor: 5m
    missing_series_evals_to_resolve: 5
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }}: no rows are arriving'
      description: The producers have stopped or the broker cannot be read, so drift would go unseen.
      runbook_url: docs/runbook.md#driftmonstale
  - uid: driftmonabsent
    title: DriftmonAbsent
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) ( last_over_time(driftmon_state[1d]) or up{job="driftmon"} unless on (namespace, instance) driftmon_state ) unless group by (namespace, monitor) (driftmon_state) ) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 5m
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }}: no watcher answers'
      description: Prometheus can scrape no replica, so every other alert of this monitor is blind.
      runbook_url: docs/runbook.md#driftmonabsent
  - uid: driftmonnomodel
    title: DriftmonNoModel
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) (driftmon_state) unless group by (namespace, monitor) (driftmon_model_info) ) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 15m
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }}: no model to watch with'
      description: The store is empty or cannot be read, so no row is scored.
      runbook_url: docs/runbook.md#driftmonnomodel
  - uid: driftmonshifted
    title: DriftmonShifted
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (((group by (namespace, monitor) (driftmon_state{state=~"shifted|drifted|broken"} == 1 or driftmon_window_partial == 1) and (group by (namespace, monitor) ( ((sum by (namespace, monitor, signal) (driftmon_window_value * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))))) unless on (signal) (label_replace(vector(1), "signal", "error", "", ""))) > (sum by (namespace, monitor, signal) (driftmon_window_limit * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))))) unless on (namespace, monitor, signal) driftmon_test_share_ratio or ((sum by (namespace, monitor, signal, feature, test) ( (driftmon_test_share_ratio - driftmon_test_baseline_ratio) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) and sum by (namespace, monitor, signal, feature, test) ( driftmon_test_share_ratio * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) ) >= min by (namespace, monitor, signal, feature, test) (driftmon_test_limit_ratio > driftmon_test_baseline_ratio) or (sum by (namespace, monitor, signal, feature, test) ( (driftmon_test_share_ratio - driftmon_test_baseline_ratio) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) <= max by (namespace, monitor, signal, feature, test) (driftmon_test_limit_ratio - driftmon_test_baseline_ratio < 0)) ) and (sum by (namespace, monitor) ((((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) and on (namespace, monitor, instance) driftmon_window_rows) > 0.9)) or group by (namespace, monitor) ( driftmon_segment_score and on (namespace, monitor, instance) driftmon_state{state=~"shifted|drifted|broken"} == 1 )) unless ((group by (namespace, monitor) (driftmon_state{state="broken"} == 1) and group by (namespace, monitor) ( ((sum by (namespace, monitor, feature, fault) ( group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) unless on (fault) (label_replace(vector(1), "fault", "missing", "", "") or label_replace(vector(1), "fault", "rescaled", "", "") or label_replace(vector(1), "fault", "stuck", "", "") or label_replace(vector(1), "fault", "spike", "", ""))) or ((sum by (namespace, monitor, feature, fault) ( group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) and on (fault) (label_replace(vector(1), "fault", "missing", "", "") or label_replace(vector(1), "fault", "rescaled", "", ""))) > 0.5 or ((sum by (namespace, monitor, feature, fault) ( group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) and on (fault) (label_replace(vector(1), "fault", "stuck", "", "") or label_replace(vector(1), "fault", "spike", "", ""))) > 0.9 and stddev by (namespace, monitor, feature, fault) (driftmon_feature_fault) == 0 or (sum by (namespace, monitor) ( (driftmon_window_value{signal="error"} - driftmon_window_limit{signal="error"}) * on (namespace, monitor, instance) group_left () ((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) ) > 0 and (sum by (namespace, monitor) ((((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) and on (namespace, monitor, instance) driftmon_window_rows) > 0.9)) )) or (group by (namespace, monitor) ( (group by (namespace, monitor, version) ( driftmon_model_info and on (namespace, monitor, instance) driftmon_state{state="drifted"} == 1 ) and on (namespace, monitor) (sum by (namespace, monitor) ( (driftmon_window_value{signal="error"} - driftmon_window_limit{signal="error"}) * on (namespace, monitor, instance) group_left () ((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) ) > 0 and (sum by (namespace, monitor) ((((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) and on (namespace, monitor, instance) driftmon_window_rows) > 0.9))) or last_over_time((group by (namespace, monitor, version) ( driftmon_model_info and on (namespace, monitor, instance) driftmon_state{state="drifted"} == 1 ) and on (namespace, monitor) (sum by (namespace, monitor) ( (driftmon_window_value{signal="error"} - driftmon_window_limit{signal="error"}) * on (namespace, monitor, instance) group_left () ((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) ) > 0 and (sum by (namespace, monitor) ((((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) and on (namespace, monitor, instance) driftmon_window_rows) > 0.9)))[1h:2m]) and on (namespace, monitor, version) driftmon_model_info and on (namespace, monitor) (group by (namespace, monitor) (driftmon_state{state=~"shifted|drifted|broken"} == 1 or driftmon_window_partial == 1) and (group by (namespace, monitor) ( ((sum by (namespace, monitor, signal) (driftmon_window_value * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))))) unless on (signal) (label_replace(vector(1), "signal", "error", "", ""))) > (sum by (namespace, monitor, signal) (driftmon_window_limit * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))))) unless on (namespace, monitor, signal) driftmon_test_share_ratio or ((sum by (namespace, monitor, signal, feature, test) ( (driftmon_test_share_ratio - driftmon_test_baseline_ratio) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) and sum by (namespace, monitor, signal, feature, test) ( driftmon_test_share_ratio * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) ) >= min by (namespace, monitor, signal, feature, test) (driftmon_test_limit_ratio > driftmon_test_baseline_ratio) or (sum by (namespace, monitor, signal, feature, test) ( (driftmon_test_share_ratio - driftmon_test_baseline_ratio) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) <= max by (namespace, monitor, signal, feature, test) (driftmon_test_limit_ratio - driftmon_test_baseline_ratio < 0)) ) and (sum by (namespace, monitor) ((((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) and on (namespace, monitor, instance) driftmon_window_rows) > 0.9)) or group by (namespace, monitor) ( driftmon_segment_score and on (namespace, monitor, instance) driftmon_state{state=~"shifted|drifted|broken"} == 1 )) or last_over_time(driftmon_job_info{phase="holding"}[2m]) and on (namespace, monitor, instance) driftmon_job_info ) unless (group by (namespace, monitor) (driftmon_state{state="broken"} == 1) and group by (namespace, monitor) ( ((sum by (namespace, monitor, feature, fault) ( group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) unless on (fault) (label_replace(vector(1), "fault", "missing", "", "") or label_replace(vector(1), "fault", "rescaled", "", "") or label_replace(vector(1), "fault", "stuck", "", "") or label_replace(vector(1), "fault", "spike", "", ""))) or ((sum by (namespace, monitor, feature, fault) ( group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) and on (fault) (label_replace(vector(1), "fault", "missing", "", "") or label_replace(vector(1), "fault", "rescaled", "", ""))) > 0.5 or ((sum by (namespace, monitor, feature, fault) ( group by (namespace, monitor, instance, feature, fault) (driftmon_feature_fault) * on (namespace, monitor, instance) group_left () (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) )) and on (fault) (label_replace(vector(1), "fault", "stuck", "", "") or label_replace(vector(1), "fault", "spike", "", ""))) > 0.9 and stddev by (namespace, monitor, feature, fault) (driftmon_feature_fault) == 0 or (sum by (namespace, monitor) ( (driftmon_window_value{signal="error"} - driftmon_window_limit{signal="error"}) * on (namespace, monitor, instance) group_left () ((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) ) > 0 and (sum by (namespace, monitor) ((((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0) / on (namespace, monitor) group_left () sum by (namespace, monitor) (((sum by (namespace, monitor, instance) (rate(driftmon_rows_total{outcome!="skipped"}[5m])) + 1e-9) and on (namespace, monitor, instance) driftmon_state{state="stale"} == 0))) and on (namespace, monitor, instance) driftmon_window_rows) > 0.9)) )))))) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 5m
    keepFiringFor: 5m
    missing_series_evals_to_resolve: 5
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: the data has shifted'
      description: The model still reconstructs the rows, but their distribution has changed. Run `driftmon explain`.
      runbook_url: docs/runbook.md#driftmonshifted
  - uid: driftmonfallingbehind
    title: DriftmonFallingBehind
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) ( sum by (namespace, monitor) (driftmon_source_lag_rows) > 1000 + 300 * sum by (namespace, monitor) (rate(driftmon_rows_total[5m])) ) unless (group by (namespace, monitor) ( driftmon_state{state="stale"} == 1 or driftmon_source_up == 0 or sum by (namespace, monitor) (driftmon_source_partitions) == 0 and on (namespace, monitor) driftmon_model_info ) unless group by (namespace, monitor) ( driftmon_state{state!~"warming|stale"} == 1 or driftmon_state{state="warming"} == 1 and on (namespace, monitor, instance) time() - driftmon_last_row_timestamp_seconds < 60 )) ) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 10m
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: falling behind the topic'
      description: The backlog would take over five minutes to read, so verdicts are about the past.
      runbook_url: docs/runbook.md#driftmonfallingbehind
  - uid: driftmonpartitionsoffline
    title: DriftmonPartitionsOffline
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) (driftmon_source_partitions_offline > 0) unless (group by (namespace, monitor) ( driftmon_state{state="stale"} == 1 or driftmon_source_up == 0 or sum by (namespace, monitor) (driftmon_source_partitions) == 0 and on (namespace, monitor) driftmon_model_info ) unless group by (namespace, monitor) ( driftmon_state{state!~"warming|stale"} == 1 or driftmon_state{state="warming"} == 1 and on (namespace, monitor, instance) time() - driftmon_last_row_timestamp_seconds < 60 ))) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 2m
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: some partitions cannot be read'
      description: They have no leader, or their leader does not answer. Drift in their rows would go unseen.
      runbook_url: docs/runbook.md#driftmonpartitionsoffline
  - uid: driftmonstoredown
    title: DriftmonStoreDown
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) (driftmon_store_up == 0 and on (namespace, monitor, instance) driftmon_model_info) ) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 5m
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: the store cannot be reached'
      description: Scoring goes on, but a watcher can neither request a refit nor follow the pin.
      runbook_url: docs/runbook.md#driftmonstoredown
  - uid: driftmonjobfailed
    title: DriftmonJobFailed
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) ( driftmon_last_job_info{outcome="failed"} and on (namespace, monitor, instance) time() - driftmon_last_job_timestamp_seconds < 6 * 3600 ) ) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 0s
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: a job failed'
      description: The pin did not move. The history gives the cause.
      runbook_url: docs/runbook.md#driftmonjobfailed
  - uid: driftmonjobstuck
    title: DriftmonJobStuck
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) ( driftmon_job_info{phase=~"requested|stalled"} or driftmon_job_info{phase="running"} and on (namespace, monitor, instance) time() - driftmon_job_requested_timestamp_seconds > 12 * 3600 unless on (namespace, monitor, instance) time() - driftmon_job_promote_timestamp_seconds < 12 * 3600 ) ) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 10m
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: a job is stuck'
      description: No worker has taken the job, its worker has gone silent, or it is over 12 hours old.
      runbook_url: docs/runbook.md#driftmonjobstuck
  - uid: driftmonrefitrejected
    title: DriftmonRefitRejected
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) ( driftmon_last_job_info{outcome=~"rejected|refused|expired"} and on (namespace, monitor, instance) time() - driftmon_last_job_timestamp_seconds < 6 * 3600 ) ) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 0s
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: a refit was rejected'
      description: A gate refused the candidate, or there were too few rows, so the old model stays.
      runbook_url: docs/runbook.md#driftmonrefitrejected
  - uid: driftmonawaitingapproval
    title: DriftmonAwaitingApproval
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) (driftmon_candidate_info)) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 0s
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: a refit awaits approval'
      description: A candidate is ready, and waits for someone to promote or cancel it.
      runbook_url: docs/runbook.md#driftmonawaitingapproval
  - uid: driftmonversionsdiffer
    title: DriftmonVersionsDiffer
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) ( count by (namespace, monitor) (group by (namespace, monitor, version) (driftmon_model_info)) > 1 ) ) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 5m
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: replicas are on different versions'
      description: Some replica has not followed the pin, so the pooled figures mix models.
      runbook_url: docs/runbook.md#driftmonversionsdiffer
  - uid: driftmonprojectionsbehind
    title: DriftmonProjectionsBehind
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) ( driftmon_projection_behind == 1 or time() - driftmon_projection_checked_timestamp_seconds > 3 * 3600 ) unless (group by (namespace, monitor) ( time() - driftmon_projection_current_timestamp_seconds > 3 * driftmon_projection_interval_seconds + 120 )) ) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 30m
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: stored projections are behind'
      description: Changes to the raw vectors have not reached a target's projections, or no worker is checking.
      runbook_url: docs/runbook.md#driftmonprojectionsbehind
  - uid: driftmonprojectionsstale
    title: DriftmonProjectionsStale
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: ((group by (namespace, monitor) ( time() - driftmon_projection_current_timestamp_seconds > 3 * driftmon_projection_interval_seconds + 120 ))) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 10m
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: stored projections are not being refreshed'
      description: A target has missed three refreshes in a row, so searches miss new items and find deleted ones.
      runbook_url: docs/runbook.md#driftmonprojectionsstale
  - uid: driftmonrecallfell
    title: DriftmonRecallFell
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) (driftmon_projection_recall_baseline_ratio - driftmon_projection_recall_ratio > 0.05)) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 30m
    keepFiringFor: 5m
    missing_series_evals_to_resolve: 5
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: search on the projections has got worse'
      description: Recall@10 against the raw vectors is more than 0.05 below its baseline.
      runbook_url: docs/runbook.md#driftmonrecallfell
  - uid: driftmonunaccepted
    title: DriftmonUnaccepted
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) (driftmon_pin_unaccepted == 1)) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 0s
    keepFiringFor: 5m
    missing_series_evals_to_resolve: 5
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: an automatic refit has learnt a change that nobody has accepted'
      description: The monitor now takes the change for normal. Accept the new version, or roll back.
      runbook_url: docs/runbook.md#driftmonunaccepted
  - uid: driftmonreloadfailed
    title: DriftmonReloadFailed
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) ( driftmon_config_reload_success == 0 or driftmon_model_reload_success == 0 and on (namespace, monitor, instance) driftmon_model_info ) ) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 5m
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }}: a new config or model was refused'
      description: The old one stays in force, but only until the watcher restarts.
      runbook_url: docs/runbook.md#driftmonreloadfailed
  - uid: driftmonmodelreplaced
    title: DriftmonModelReplaced
    condition: B
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (group by (namespace, monitor) ( (driftmon_pin_info unless on (namespace, monitor, version) driftmon_pin_info offset 15m) and on (namespace, monitor) driftmon_pin_info offset 15m ) ) or 0 * group by (namespace, monitor) (last_over_time(driftmon_state[1h]))
        instant: true
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: $A > 0
    noDataState: OK
    execErrState: KeepLast
    for: 0s
    keepFiringFor: 0m
    missing_series_evals_to_resolve: 2
    labels:
      severity: info
    annotations:
      summary: '{{ $labels.monitor }}: the model was replaced'
      description: The pin moved in the last 15 minutes. Readers must take the model and its projections together.
      runbook_url: docs/runbook.md#driftmonmodelreplaced

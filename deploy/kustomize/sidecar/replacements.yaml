# Writes the three settings into the objects. The build fails if one is missing.
- source: {kind: ConfigMap, name: driftmon, fieldPath: data.store}
  targets:
    - select: &application {kind: Deployment, labelSelector: driftmon/sidecar=true}
      fieldPaths: ["spec.template.spec.initContainers.[name=driftmon].env.[name=DRIFTMON_STORE].value"]
    - select: &worker {kind: Deployment, labelSelector: app.kubernetes.io/name=driftmon}
      fieldPaths: ["spec.template.spec.containers.[name=driftmon].env.[name=DRIFTMON_STORE].value"]

- source: {kind: ConfigMap, name: driftmon, fieldPath: data.runbook}
  targets:
    - select: &rules {kind: PrometheusRule, labelSelector: app.kubernetes.io/name=driftmon}
      fieldPaths: [spec.groups.0.rules.*.annotations.runbook_url]
      options: {delimiter: "#", index: 0}

- source: {kind: ConfigMap, name: driftmon, fieldPath: data.monitor}
  targets:
    - select: *application
      fieldPaths: [spec.template.metadata.labels.driftmon/monitor]
    - select: *worker
      fieldPaths: [spec.selector.matchLabels.driftmon/worker, spec.template.metadata.labels.driftmon/worker]
    - select: {kind: PodMonitor, labelSelector: app.kubernetes.io/name=driftmon}
      fieldPaths: [spec.selector.matchLabels.driftmon/monitor]

    # The rules quote the monitor's name with backticks, and quote nothing else so.
    - select: *rules
      fieldPaths: [spec.groups.0.rules.*.expr]
      options: {delimiter: "`", index: 1}
    - select: *rules
      fieldPaths: ["spec.groups.0.rules.[alert=DriftmonAbsent].expr"]
      options: {delimiter: "`", index: 3}

    # Every name begins with the monitor's, so that several monitors can share a namespace.
    - select: *application
      fieldPaths:
        - spec.template.spec.initContainers.[name=driftmon].envFrom.*.secretRef.name
        - spec.template.spec.volumes.[name=driftmon-config].configMap.name
        - spec.template.spec.volumes.[name=driftmon-secrets].secret.secretName
      options: {delimiter: "-", index: 0}
    - select: *worker
      fieldPaths:
        - spec.template.spec.serviceAccountName
        - spec.template.spec.containers.[name=driftmon].envFrom.*.secretRef.name
        - spec.template.spec.volumes.[name=driftmon-config].configMap.name
        - spec.template.spec.volumes.[name=driftmon-secrets].secret.secretName
      options: {delimiter: "-", index: 0}
    - select: {name: MONITOR-driftmon-worker}
      fieldPaths: [metadata.name]
      options: {delimiter: "-", index: 0}
    - select: {name: MONITOR-driftmon}
      fieldPaths: [metadata.name]
      options: {delimiter: "-", index: 0}
    - select: {kind: ConfigMap, name: driftmon}
      fieldPaths: [metadata.name]
      options: {delimiter: "-", index: -1}

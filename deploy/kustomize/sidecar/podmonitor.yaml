apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: MONITOR-driftmon
  labels: {app.kubernetes.io/name: driftmon}
spec:
  selector:
    matchLabels: {driftmon/monitor: MONITOR}
  podMetricsEndpoints:
    - port: driftmon
      interval: 15s
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_driftmon_monitor], targetLabel: monitor}
        - {action: replace, replacement: driftmon, targetLabel: job}

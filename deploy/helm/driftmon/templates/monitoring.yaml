{{- $labels := mergeOverwrite (include "driftmon.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "driftmon.name" . }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {driftmon/monitor: {{ quote .Release.Name }}}
  podMetricsEndpoints:
    - port: driftmon
      interval: 15s
      {{- if .Values.monitors }}
      honorLabels: true # each series names its own monitor
      {{- end }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_driftmon_monitor], targetLabel: monitor}
        - {action: replace, replacement: driftmon, targetLabel: job}
{{- end }}
{{- if .Values.monitoring.rules }}
{{- range $name := keys .Values.monitors | sortAlpha | default (list .Release.Name) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "driftmon.name" $ }}{{ if $.Values.monitors }}-{{ $name }}{{ end }}
  labels: {{ toJson $labels }}
spec:
  {{- $.Files.Get "files/rules.yaml" | replace "MONITOR" $name | replace "NAMESPACE" $.Release.Namespace | replace "docs/runbook.md" $.Values.monitoring.runbookUrl | nindent 2 }}
{{- end }}
{{- end }}

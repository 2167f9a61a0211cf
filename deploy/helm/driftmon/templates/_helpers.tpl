{{- define "driftmon.name" -}}
{{ .Release.Name }}-driftmon
{{- end }}

{{- define "driftmon.labels" -}}
app.kubernetes.io/name: driftmon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "driftmon.secret" -}}
{{ .Values.secret.name | default (include "driftmon.name" .) }}
{{- end }}

{{- define "driftmon.workerSecret" -}}
{{ .Values.worker.secret.name | default (printf "%s-worker" (include "driftmon.name" .)) }}
{{- end }}

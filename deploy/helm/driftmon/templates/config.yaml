{{- $store := required "config.store is required: s3://bucket/prefix, or a folder under /data with sharedClaim" .Values.config.store }}
{{- if not (or (contains "://" $store) (and .Values.sharedClaim (hasPrefix "/data/" $store))) }}
{{- fail (printf "config.store is %q, which the pods cannot share: use s3://bucket/prefix, or a folder under /data with sharedClaim" $store) }}
{{- end }}
{{- $_ := required "config.source.kafka is required, with bootstrap_servers and topic" (.Values.config.source).kafka }}
{{- $fixed := dict "http" (dict "listen" "0.0.0.0:9464") "refit" (dict "runner" "worker") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "driftmon.name" . }}
  labels: {{- include "driftmon.labels" . | nindent 4 }}
data:
  config.yaml: | {{- mergeOverwrite (deepCopy .Values.config) $fixed | toYaml | nindent 4 }}
{{- range $name, $values := dict (include "driftmon.secret" .) .Values.secret.values (include "driftmon.workerSecret" .) .Values.worker.secret.values }}
{{- if $values }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "driftmon.labels" $ | nindent 4 }}
data:
  {{- range $key, $value := $values }}
  {{- if not (kindIs "string" $value) }}
  {{- fail (printf "the secret value %s must be text: quote it, or use --set-string" $key) }}
  {{- end }}
  {{ $key | quote }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
{{- end }}

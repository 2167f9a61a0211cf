{{- $fixed := dict "http" (dict "listen" "0.0.0.0:9464") "refit" (dict "runner" "worker") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "driftmon.name" . }}
  labels: {{- include "driftmon.labels" . | nindent 4 }}
data:
  {{- $stores := dict }}
  {{- range $name, $own := .Values.monitors | default (dict "config" dict) }}
  {{- $key := empty $.Values.monitors | ternary "config" (print "monitors." $name) }}
  {{- if not (regexMatch "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$" $name) }}
  {{- fail (printf "%s cannot name a Kubernetes object: use up to 63 lower-case letters, digits and inner hyphens" $key) }}
  {{- end }}
  {{- $config := mergeOverwrite (deepCopy $.Values.config) (deepCopy ($own | default dict)) $fixed }}
  {{- $store := required (printf "%s.store is required: s3://bucket/prefix, or a folder under /data with sharedClaim" $key) $config.store }}
  {{- if not (or (contains "://" $store) (and $.Values.sharedClaim (hasPrefix "/data/" $store))) }}
  {{- fail (printf "%s.store is %q, which the pods cannot share: use s3://bucket/prefix, or a folder under /data with sharedClaim" $key $store) }}
  {{- end }}
  {{- with get $stores (trimSuffix "/" $store) }}
  {{- fail (printf "%s and %s both name the store %s: give each monitor a store of its own" . $key $store) }}
  {{- end }}
  {{- $_ := set $stores (trimSuffix "/" $store) $key }}
  {{- $_ := required (printf "%s.source.kafka is required, with bootstrap_servers and topic" $key) ($config.source).kafka }}
  {{ $name }}.yaml: | {{- toYaml $config | nindent 4 }}
  {{- end }}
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

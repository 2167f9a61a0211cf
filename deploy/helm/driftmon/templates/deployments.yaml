{{- range $role := list "watcher" "worker" }}
{{- $own := get $.Values $role }}
{{- $name := printf "%s-%s" (include "driftmon.name" $) $role }}
{{- $label := printf "driftmon/%s: %q" (eq $role "watcher" | ternary "monitor" "worker") $.Release.Name }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "driftmon.labels" $ | nindent 4 }}
  annotations: {{ toJson $own.serviceAccountAnnotations }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "driftmon.labels" $ | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels:
      {{ $label }}
  template:
    metadata:
      labels: {{- include "driftmon.labels" $ | nindent 8 }}
        {{ $label }}
      annotations:
        # The config file is reloaded in place, but the environment is read only at the start.
        checksum/secrets: {{ list $.Values.secret $own.secret | toJson | sha256sum | quote }}
        {{- with $own.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $own.nodeSelector }}
      tolerations: {{ toJson $own.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driftmon
          image: "{{ required "image.repository is required: where you pushed the image" $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          {{- if eq $role "watcher" }}
          args: [run]
          ports:
            - {name: driftmon, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: driftmon}
            initialDelaySeconds: 15
            timeoutSeconds: 5
            failureThreshold: 6
          {{- else }}
          args: [worker]
          {{- end }}
          env:
            - {name: DRIFTMON_CONFIG, value: /etc/driftmon{{ if not $.Values.monitors }}/config.yaml{{ end }}}
            {{- if eq $role "worker" }}
            # BLAS and Arrow would otherwise start a thread for each of the node's cores.
            - {name: OMP_NUM_THREADS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: "1"}}}
            - {name: OPENBLAS_NUM_THREADS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: "1"}}}
            {{- end }}
            {{- with $own.env }}{{ toYaml . | nindent 12 }}{{ end }}
          envFrom:
            - secretRef: {name: {{ include "driftmon.secret" $ }}, optional: {{ not $.Values.secret.name }}}
            {{- if eq $role "worker" }}
            - secretRef: {name: {{ include "driftmon.workerSecret" $ }}, optional: {{ not $own.secret.name }}}
            {{- end }}
          {{- $resources := deepCopy ($own.resources | default dict) }}
          {{- if and (eq $role "watcher") $resources.limits (not $resources.limits.memory) }}
          {{- $_ := set $resources.limits "memory" (empty $.Values.monitors | ternary "512Mi" "1Gi") }}
          {{- end }}
          resources: {{ toJson $resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/driftmon, readOnly: true}
            - {name: secrets, mountPath: /etc/driftmon-secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $.Values.sharedClaim }}
            - {name: shared, mountPath: /data}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ include "driftmon.name" $ }}}}
        - {name: secrets, secret: {secretName: {{ include "driftmon.secret" $ }}, optional: true}}
        - {name: tmp, emptyDir: {}}
        {{- with $.Values.sharedClaim }}
        - {name: shared, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- end }}
{{- end }}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels:
        driftmon/monitor: MONITOR
    spec:
      initContainers:
        # It has no probes: a startup probe would hold the application back, and a failed readiness or liveness probe
        # would make the pod unready.
        - name: driftmon
          image: driftmon:0.2.0
          restartPolicy: Always
          command: [driftmon-sidecar]
          args: [--set, "http.listen=0.0.0.0:9464", --set, refit.runner=worker]
          ports:
            - {name: driftmon, containerPort: 9464}
          env:
            - {name: DRIFTMON_CONFIG, value: /etc/driftmon/config.yaml}
            - {name: DRIFTMON_STORE, value: STORE}
          envFrom:
            - secretRef: {name: MONITOR-driftmon, optional: true}
          resources:
            requests: {cpu: 100m, memory: 160Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: driftmon-config, mountPath: /etc/driftmon, readOnly: true}
            - {name: driftmon-secrets, mountPath: /etc/driftmon-secrets, readOnly: true}
            - {name: driftmon-tmp, mountPath: /tmp}
      volumes:
        - {name: driftmon-config, configMap: {name: MONITOR-driftmon}}
        - {name: driftmon-secrets, secret: {secretName: MONITOR-driftmon, optional: true}}
        - {name: driftmon-tmp, emptyDir: {}}

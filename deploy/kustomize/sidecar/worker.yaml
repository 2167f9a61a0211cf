apiVersion: v1
kind: ServiceAccount
metadata:
  name: MONITOR-driftmon-worker
  labels: {app.kubernetes.io/name: driftmon}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: MONITOR-driftmon-worker
  labels: {app.kubernetes.io/name: driftmon}
spec:
  selector:
    matchLabels: {driftmon/worker: MONITOR}
  template:
    metadata:
      labels: {driftmon/worker: MONITOR}
    spec:
      serviceAccountName: MONITOR-driftmon-worker
      enableServiceLinks: false
      containers:
        - name: driftmon
          image: driftmon:0.2.0
          args: [worker]
          env:
            - {name: DRIFTMON_CONFIG, value: /etc/driftmon/config.yaml}
            - {name: DRIFTMON_STORE, value: STORE}
            # BLAS and Arrow would otherwise start a thread for each of the node's cores.
            - {name: OMP_NUM_THREADS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: "1"}}}
            - {name: OPENBLAS_NUM_THREADS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: "1"}}}
          envFrom:
            - secretRef: {name: MONITOR-driftmon, optional: true}
            - secretRef: {name: MONITOR-driftmon-worker, optional: true}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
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

# The dashboard, as a ConfigMap that the sidecar of Grafana's Helm chart loads. Apply it once for all monitors.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions: {disableNameSuffixHash: true}
configMapGenerator:
  - name: driftmon-dashboard
    files: [driftmon.json=dashboard.json]
    options:
      labels: {grafana_dashboard: "1"}

# Adds the watcher to each Deployment labelled `driftmon/sidecar: "true"`, with a worker, a PodMonitor and alert rules.
# It takes its settings from a ConfigMap named `driftmon`; see ../example.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [worker.yaml, podmonitor.yaml, prometheusrule.yaml]
patches:
  - path: sidecar.yaml
    target: {kind: Deployment, labelSelector: driftmon/sidecar=true}
replacements:
  - path: replacements.yaml

# An application, `recommender`, with driftmon beside it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [application.yaml]
components: [../sidecar]

configMapGenerator:
  - name: driftmon
    files: [config.yaml]
    literals:
      - monitor=recommender
      - store=s3://ml-models/driftmon/recommender
      - runbook=https://wiki.example.com/driftmon/runbook.md
    # Without a hash in the name, a change is reloaded in place and the application's pods are not replaced.
    options: {disableNameSuffixHash: true}

images:
  - {name: driftmon, newName: registry.example.com/driftmon}

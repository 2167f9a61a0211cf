# The release's name is the monitor's name, unless `monitors` is given.

image:
  repository: "" # required: where you pushed the image
  tag: "" # default: the chart's appVersion
  pullSecrets: []

# driftmon's config.yaml. `store` and `source.kafka` are required. The chart sets `http.listen` and `refit.runner`.
config: {}

# Many monitors in the same pods: for each name, its config, laid over `config`. Each needs a store of its own.
monitors: {}

# A ReadWriteMany claim, mounted on /data in every pod. Needed only if the store is a folder, such as /data/store.
sharedClaim: ""

# Every pod gets the keys of this Secret as environment variables, and as files in /etc/driftmon-secrets.
secret:
  name: "" # default: <release>-driftmon, if there is one
  values: {} # if given, the chart creates the Secret

watcher:
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 160Mi}
    limits: {cpu: "1"} # memory: 512Mi by default, or 1Gi with `monitors`, which can all have a backlog at once
  env: []
  serviceAccountAnnotations: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

worker:
  replicas: 1
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {cpu: "2", memory: 2Gi}
  env: []
  serviceAccountAnnotations: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  # Environment variables for the worker alone. Write them as ${NAME:-unset} in `config`, which the watcher loads too.
  secret:
    name: "" # default: <release>-driftmon-worker, if there is one
    values: {}

# These need the Prometheus Operator.
monitoring:
  podMonitor: true
  rules: true
  labels: {} # what your Prometheus selects by, such as {release: kube-prometheus-stack}
  runbookUrl: docs/runbook.md # where your team reads that page

image:
  repository: registry.example.com/driftmon

# What the monitors have in common.
config:
  source:
    kafka:
      bootstrap_servers: [kafka.kafka:9092]

monitors:
  fraud:
    store: s3://ml-models/driftmon/fraud
    source: {kafka: {topic: payments}}
  search:
    store: s3://ml-models/driftmon/search
    source: {kafka: {topic: query-embeddings}}
    window: {rows: 2000}

monitoring:
  labels: {release: kube-prometheus-stack}

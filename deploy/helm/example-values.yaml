image:
  repository: registry.example.com/driftmon

config:
  store: s3://ml-models/driftmon/search
  source:
    kafka:
      bootstrap_servers: [kafka.kafka:9092]
      topic: query-embeddings
      group_id: driftmon-search
  reproject:
    - {name: corpus, kind: parquet, input: s3://search/corpus, id: id, output: s3://search/projected}

monitoring:
  labels: {release: kube-prometheus-stack}
  runbookUrl: https://wiki.example.com/driftmon/runbook.md

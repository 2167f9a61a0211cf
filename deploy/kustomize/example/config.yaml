store: ${DRIFTMON_STORE}
source:
  kafka:
    bootstrap_servers: [kafka.kafka:9093]
    topic: recommender-features
    group_id: driftmon-recommender
    tls: true
    sasl:
      mechanism: SCRAM-SHA-512
      username: driftmon
      password: ${KAFKA_PASSWORD} # from the Secret recommender-driftmon
refit:
  runner: worker
reproject:
  - name: products
    kind: pgvector
    dsn: ${DATABASE_URL:-unset} # from the Secret recommender-driftmon-worker, which the sidecar does not get
    table: products

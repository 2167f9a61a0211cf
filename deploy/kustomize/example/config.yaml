store: ${DRIFTMON_STORE}
source:
  kafka:
    bootstrap_servers: [kafka.kafka:9092]
    topic: recommender-features
    group_id: driftmon-recommender
refit:
  runner: worker

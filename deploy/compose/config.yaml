store: /data/state
source:
  kafka: {bootstrap_servers: ["kafka:9092"], topic: features}
model: {components: 5} # three hidden factors, and room for the two features that change
window: {rows: 1000, seconds: 10}
refit:
  # Three minutes of traffic, so that there is time to see the alert before the refit ends it.
  min_rows: 36000
  cooldown: 5m
  max_per_day: 200
reproject:
  - {name: corpus, kind: parquet, input: /data/corpus, id: id, output: /data/projected}

store: /data/state
source:
  kafka: {bootstrap_servers: ["kafka:9092"], topic: features}
model:
  components: 5 # three hidden factors, and room for the two features that change
  segments: [city]
window: {rows: 1000, seconds: 10}
refit:
  min_rows: 10000
  promote_after: 4m # the default is 30m. This leaves just time to see the alert, which waits 2m
  cooldown: 5m
  max_per_day: 200
reproject:
  - {name: corpus, kind: parquet, input: /data/corpus, id: id, output: /data/projected}

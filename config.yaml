# A working example: `driftmon fit YOUR.csv`, `driftmon run`, then append JSON rows to rows.jsonl.
# Values shown are the defaults unless a comment says otherwise. docs/configuration.md lists every key.
# Paths are relative to this file. ${VAR}, ${VAR:-default} and ${file:PATH} are replaced in any value.

store: ./state                    # models and the ledger, shared by all replicas; or s3://bucket/prefix

source:
  file: ./rows.jsonl              # a JSON Lines file that grows. For Kafka, replace this line with:
  # kafka:
  #   bootstrap_servers: [127.0.0.1:9092]
  #   topic: features
  #   group_id: my-monitor        # default: driftmon-<the store's id>. Never the application's group
  #   start: latest               # where a new group begins: latest | earliest
  #   client: kafka-python        # or confluent, which is faster on vectors
  format: json                    # json | avro | protobuf | float32

model:
  components: auto                # a count, a share of variance such as 0.95, or a rule such as elbow
  scale: auto                     # standardise named columns; only centre a vector column
  # segments: [tenant]            # also compare each value of these columns with its own past. There are none by default

window:
  rows: 1000                      # a window holds at least this many rows,
  seconds: 60                     # and spans at least this much record time (0: count only)

detect:
  false_alarm_rate: 0.001         # of healthy windows
  min_rise: 0.1                   # a rise of less than 10% is no drift, however certain
  patience: 3                     # windows in a row before the state changes
  stale_after: 10m

refit:
  # mode: auto                    # auto | approve | manual. Unset is auto, or approve for an imported model
  triggers: [drifted]             # add `shifted` to refit on that too
  promote_after: 30m              # how long a drift alerts before an automatic refit is pinned
  runner: inline                  # inline: a child of the watcher | worker: only in `driftmon worker`
  min_rows: 5000
  max_rows: 200000
  cooldown: 1h
  max_per_day: 4

# Stored vectors, re-projected in full before each new model is pinned. There are none by default.
# reproject:
#   - {name: corpus, kind: parquet, input: ./corpus, id: id, output: ./projected}
#   - {name: search, kind: pgvector, dsn: "${PG_DSN}", table: documents, id: id}

http:
  listen: 127.0.0.1:9464          # /metrics, /healthz, /status and a page at /. Use 0.0.0.0:9464 in a container

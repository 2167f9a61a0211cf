store: state
source:
  file: queries.jsonl  # in production, the Kafka topic to which the application sends its queries
window: {rows: 250}
refit: {min_rows: 2000}
reproject:
  - name: search
    kind: pgvector
    dsn: ${DATABASE_URL}
    table: documents
    columns: [tenant]

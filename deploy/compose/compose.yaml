# driftmon on a laptop: `docker compose -f deploy/compose/compose.yaml up --build`
#   http://127.0.0.1:3000 Grafana    http://127.0.0.1:9090 Prometheus    http://127.0.0.1:9464 the status page
name: driftmon

x-driftmon: &driftmon
  build: ../..
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  environment: {DRIFTMON_CONFIG: /etc/driftmon/config.yaml, TMPDIR: /data} # wide tables need a disk, and /tmp is memory
  volumes: ["data:/data", ".:/etc/driftmon:ro"]

services:
  kafka:
    image: apache/kafka:4.3.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_NUM_PARTITIONS: 3
      KAFKA_LOG_RETENTION_HOURS: 2
      KAFKA_LOG_SEGMENT_BYTES: 50000000

  # Writes training rows and a corpus, and fits the first model. It keeps a model from an earlier run.
  fit:
    <<: *driftmon
    entrypoint: [sh, -c]
    command:
      - test -e fitted || { python /etc/driftmon/traffic.py history && driftmon fit corpus/rows.parquet && touch fitted; }

  traffic:
    <<: *driftmon
    entrypoint: [python, /etc/driftmon/traffic.py, send, "kafka:9092"]
    init: true
    restart: on-failure
    depends_on: [kafka]

  driftmon:
    <<: *driftmon
    ports: ["127.0.0.1:9464:9464"]
    restart: on-failure
    depends_on:
      fit: {condition: service_completed_successfully}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yaml:/etc/prometheus/rules.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/driftmon.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/driftmon.yaml:ro
      - ../grafana/provider.yaml:/etc/grafana/provisioning/dashboards/driftmon.yaml:ro
      - ../grafana/alerts.yaml:/etc/grafana/provisioning/alerting/driftmon.yaml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/driftmon.json:ro

volumes:
  data:

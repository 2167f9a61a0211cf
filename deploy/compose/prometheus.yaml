global: {scrape_interval: 5s, evaluation_interval: 5s}
rule_files: [rules.yaml]
scrape_configs:
  - job_name: driftmon
    static_configs:
      - targets: ["driftmon:9464"]
        labels: {monitor: demo}

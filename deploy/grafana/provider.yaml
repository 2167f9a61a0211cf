apiVersion: 1
providers:
  - {name: driftmon, folder: driftmon, type: file, options: {path: /etc/grafana/dashboards}}

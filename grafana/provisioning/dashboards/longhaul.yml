apiVersion: 1
providers:
  - name: longhaul
    folder: Longhaul
    type: file
    options:
      path: /etc/grafana/dashboards

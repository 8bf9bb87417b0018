global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - rules.yml

scrape_configs:
  # One job is one deployment: the rules and the dashboards group by it.
  - job_name: longhaul
    # Compose answers a service's name with the address of each of its replicas.
    dns_sd_configs:
      - names: [front-end, worker-default, worker-transfers]
        type: A
        port: 9420
        refresh_interval: 5s

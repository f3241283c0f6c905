# Scrapes what `make demo` runs. For your own cluster, change the targets, and give each cluster a job of its own.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: ringlimit
    static_configs:
      - targets: ["127.0.0.1:10001", "127.0.0.1:10002", "127.0.0.1:10003"] # each node's --http-port
  - job_name: ringlimit-gateway
    static_configs:
      - targets: ["127.0.0.1:9080"] # each gateway's --admin-listen

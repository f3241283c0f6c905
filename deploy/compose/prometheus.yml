global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: ringlimit
    static_configs:
      - targets: ["node-a:9379", "node-b:9379", "node-c:9379"]
  - job_name: ringlimit-gateway
    static_configs:
      - targets: ["gateway-1:9080", "gateway-2:9080"]

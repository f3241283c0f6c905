# Three zones, two gateways behind nginx, rules in PostgreSQL, and Prometheus. See docs/install.md for the secrets.
name: ringlimit

x-image: &image
  image: ringlimit
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 60s # the drain, then the snapshot

x-node: &node
  <<: *image
  mem_limit: 1g # half of it is for counts
  depends_on: [postgres]
  environment:
    RINGLIMIT_JOIN: node-a:6379,node-b:6379,node-c:6379
    RINGLIMIT_REQUIREPASS: ${RINGLIMIT_REQUIREPASS:?set it in .env, as docs/install.md shows}
    RINGLIMIT_ADMINPASS: ${RINGLIMIT_ADMINPASS:?set it in .env, as docs/install.md shows}
    RINGLIMIT_CLUSTER_SECRET: ${RINGLIMIT_CLUSTER_SECRET:?set it in .env, as docs/install.md shows}
    RINGLIMIT_RULES: postgres://ringlimit@postgres/ringlimit
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as docs/install.md shows}

x-gateway: &gateway
  <<: *image
  entrypoint: [ringlimit-gateway]
  depends_on: [node-a, node-b, node-c, app]
  command:
    - --listen=0.0.0.0:8080
    - --admin-listen=0.0.0.0:9080
    - --upstream=http://app:80
    - --redis=node-a:6379,node-b:6379,node-c:6379
    - --trusted-proxies=172.29.63.10
  environment:
    RINGLIMIT_GATEWAY_REDIS_PASSWORD: ${RINGLIMIT_REQUIREPASS}

services:
  node-a:
    <<: *node
    build: {context: ../.., dockerfile: deploy/Dockerfile} # the one image that all five use
    pull_policy: build
    command: [--name=node-a, --zone=a]
    volumes: ["node-a:/data"]
    ports: ["127.0.0.1:7001:6379", "127.0.0.1:10001:9379"]
  node-b:
    <<: *node
    command: [--name=node-b, --zone=b]
    volumes: ["node-b:/data"]
    ports: ["127.0.0.1:7002:6379", "127.0.0.1:10002:9379"]
  node-c:
    <<: *node
    command: [--name=node-c, --zone=c]
    volumes: ["node-c:/data"]
    ports: ["127.0.0.1:7003:6379", "127.0.0.1:10003:9379"]

  # These three have fixed addresses: nginx looks the gateways up only once, and they trust it by its address.
  gateway-1:
    <<: *gateway
    networks: {default: {ipv4_address: 172.29.63.11}}
  gateway-2:
    <<: *gateway
    networks: {default: {ipv4_address: 172.29.63.12}}
  load-balancer:
    image: nginx:1.28
    restart: unless-stopped
    depends_on: [gateway-1, gateway-2]
    networks: {default: {ipv4_address: 172.29.63.10}}
    volumes: ["../proxies/nginx-load-balancer.conf:/etc/nginx/nginx.conf:ro"]
    ports: ["127.0.0.1:8000:8000"]

  app: # stands for your application
    image: traefik/whoami:v1.11
    restart: unless-stopped

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: ringlimit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

networks:
  default:
    ipam:
      config: [{subnet: 172.29.63.0/24, ip_range: 172.29.63.128/25}]

volumes:
  node-a:
  node-b:
  node-c:
  postgres:

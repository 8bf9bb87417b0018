# A whole deployment on one machine. See docs/operations.md#deploy-with-docker-compose.
#
#   echo "LONGHAUL_TOKENS=me:$(openssl rand -hex 32)" >> .env
#   docker compose up -d --build
#   docker compose up -d --no-recreate --scale worker-transfers=4
#
# MCP is at http://127.0.0.1:8420/mcp, and Grafana at http://127.0.0.1:3000.
# Every port is on loopback. Set LONGHAUL_PUBLIC_URL before you open 8420.
name: longhaul

# These win over .env, which may also serve "npm start" with other places and ports.
x-settings: &settings
  REDIS_URL: redis://redis:6379
  LONGHAUL_DATA_DIR: /data
  LONGHAUL_REDIS_WAIT: ${LONGHAUL_REDIS_WAIT:-1m}
  LONGHAUL_ADMIN_HOST: 0.0.0.0
  LONGHAUL_ADMIN_PORT: 9420
  # Unless it is set, a secret is generated into the data volume, which all of them share.
  LONGHAUL_SECRET: ${LONGHAUL_SECRET:-}
  LONGHAUL_TOOLS: ${LONGHAUL_TOOLS:-}

x-longhaul: &longhaul
  build: .
  init: true
  restart: unless-stopped
  depends_on: [redis]
  # Every other setting, and whatever your tools and the AWS SDK read.
  env_file:
    - path: .env
      required: false
  volumes:
    - data:/data
    # TOOLS_DIR=./my-tools with LONGHAUL_TOOLS=/app/tools/index.ts loads tools of your own.
    - ${TOOLS_DIR:-no-tools}:/app/tools:ro
  healthcheck:
    test:
      - CMD
      - node
      - -e
      - fetch('http://127.0.0.1:9420/readyz').then((reply) => process.exit(Number(!reply.ok)))
    interval: 10s
    start_period: 1m

x-worker: &worker
  <<: *longhaul
  environment:
    <<: *settings
    LONGHAUL_GRACE: ${LONGHAUL_GRACE:-5m}
    LONGHAUL_CONCURRENCY: ${LONGHAUL_CONCURRENCY:-8}
    LONGHAUL_ALLOW_HOSTS: ${LONGHAUL_ALLOW_HOSTS:-}
    # Tools have no need of callers' credentials.
    LONGHAUL_TOKENS: ''
    LONGHAUL_ADMIN_TOKEN: ''
  # The grace period and 10 s more: a worker needs up to 6.5 s after it to end its tasks and exit.
  stop_grace_period: ${LONGHAUL_GRACE:-5m}10s

services:
  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    # It has no password, so it publishes no port.
    command: >-
      redis-server --bind 0.0.0.0 --port 6379 --protected-mode no --dir /data
      --appendonly yes --appendfsync always
      --maxmemory ${REDIS_MAXMEMORY:-1gb} --maxmemory-policy noeviction
    volumes:
      - redis:/data

  front-end:
    <<: *longhaul
    command: serve
    deploy:
      replicas: 2
    environment:
      <<: *settings
      LONGHAUL_HOST: 0.0.0.0
      LONGHAUL_PORT: 8420
      LONGHAUL_PUBLIC_URL: ${LONGHAUL_PUBLIC_URL:-http://127.0.0.1:8420}
      # It refuses to start without these, unless .env sets up another way in.
      LONGHAUL_TOKENS: ${LONGHAUL_TOKENS:-}
      # The operator page shows nothing until this is set.
      LONGHAUL_ADMIN_TOKEN: ${LONGHAUL_ADMIN_TOKEN:-}

  worker-default:
    <<: *worker
    command: worker --pool default

  worker-transfers:
    <<: *worker
    command: worker --pool transfers

  balancer:
    image: nginx:1.28-alpine
    restart: unless-stopped
    depends_on: [front-end]
    ports:
      - 127.0.0.1:8420:8420
      - 127.0.0.1:9420:9420
    volumes:
      - ./grafana/balancer/nginx.conf:/etc/nginx/nginx.conf:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./grafana/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    depends_on: [prometheus]
    # Anyone may look, and there is no account, so there is no default password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: 'true'
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: 'false'
      GF_AUTH_DISABLE_LOGIN_FORM: 'true'
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: 'true'
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  data:
  no-tools:
  prometheus:
  redis:

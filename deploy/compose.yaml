# Two web nodes and two workers behind nginx. docs/deploying.md says what goes in .env and certs/.
name: toolchat

x-node: &node
  build: ..
  restart: unless-stopped
  env_file: .env
  environment:
    DATABASE_URL: postgresql://toolchat:${POSTGRES_PASSWORD:?set it in .env}@postgres/toolchat
    REDIS_URL: redis://redis:6379
    TOOLCHAT_SECRET_KEY: ${TOOLCHAT_SECRET_KEY:?set it in .env}
    TOOLCHAT_PUBLIC_URL: ${TOOLCHAT_PUBLIC_URL:?set it in .env}
    TOOLCHAT_UPLOADS_DIR: /uploads
    # These two are safe because only nginx publishes a port.
    TOOLCHAT_METRICS_ADDRESS: 0.0.0.0:9100
    FORWARDED_ALLOW_IPS: "*"
  volumes:
    - uploads:/uploads
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }
  ulimits:
    nofile: 65536
  stop_grace_period: 60s # longer than a tool call's deadline
  deploy:
    replicas: 2

services:
  web:
    <<: *node
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - |
          from http.client import HTTPConnection
          server = HTTPConnection("127.0.0.1", 8000)
          server.request("GET", "/healthz")
          assert server.getresponse().status == 200
      interval: 10s
      start_period: 60s

  worker:
    <<: *node
    command: [worker]

  nginx:
    image: nginx:1.28
    restart: unless-stopped
    # The name `web` gives the address of every replica, as of when nginx starts.
    command:
      - sh
      - -c
      - |
        sed s/127.0.0.1:8000/web:8000/ /toolchat.conf > /etc/nginx/conf.d/default.conf
        exec nginx -g "daemon off;"
    ports: ["80:80", "443:443"]
    volumes:
      - ./nginx.conf:/toolchat.conf:ro
      - ./certs:/etc/ssl/toolchat:ro
    depends_on:
      web: { condition: service_healthy, restart: true }

  postgres:
    image: postgres:15
    restart: unless-stopped
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: toolchat
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=toolchat]
      interval: 2s
      start_period: 60s

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""] # it carries events and stores nothing

volumes:
  database:
  uploads:

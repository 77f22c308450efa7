# PostgreSQL, the webhook and three workers on one machine. See docs/operating.md.
# Beside this file go app.json, from `int64bot app create`, and a .env like env.example.
name: int64bot

x-bot: &bot
  image: int64bot
  restart: unless-stopped
  stop_grace_period: 40s
  depends_on:
    database:
      condition: service_healthy
  secrets: [app]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  INT64BOT_APP_FILE: /run/secrets/app
  INT64BOT_DATABASE_URL: postgresql://int64bot:${DATABASE_PASSWORD:?set it in .env}@database/int64bot
  INT64BOT_OPERATOR_TOKEN: ${OPERATOR_TOKEN:?set it in .env}

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: int64bot
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=int64bot]
      interval: 5s
      retries: 12

  web:
    <<: *bot
    build: ..
    pull_policy: build
    command: [serve, --host, 0.0.0.0, --port, "8000", --no-worker, --watch, /etc/int64bot/watch.toml]
    environment: *environment
    ports: ["127.0.0.1:8000:8000"] # put a proxy with TLS in front
    volumes: ["web:/data", "./watch.toml:/etc/int64bot/watch.toml:ro"]

  worker:
    <<: *bot
    pull_policy: never # `web` builds the image
    command: [worker, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *environment
      INT64BOT_CONCURRENCY: "1"
      GITHUB_TOKEN: ${WATCH_TOKEN:-}
    volumes: [/data] # each has clones of its own, which may be lost
    deploy:
      replicas: 3
      resources:
        limits:
          memory: 9G

secrets:
  app:
    file: ./app.json

volumes:
  database:
  web:

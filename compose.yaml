# Runs the GitHub App with the settings in .env. See docs/app.md.
#
#   One container:    docker compose up --detach
#   With PostgreSQL:  put COMPOSE_PROFILES=postgres and POSTGRES_PASSWORD=LETTERSANDDIGITS in .env

x-proofbot: &proofbot
  build: .
  restart: unless-stopped
  env_file: .env
  environment:
    PROOFBOT_DATABASE_URL: ${PROOFBOT_DATABASE_URL:-${POSTGRES_PASSWORD:+postgresql://proofbot:${POSTGRES_PASSWORD}@postgres/proofbot}}
  volumes:
    - state:/var/lib/proofbot
  # Gives the process time to suspend its runs.
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges=true
    # The sandbox creates user namespaces and mounts /proc, which Docker blocks by default.
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined

services:
  app:
    <<: *proofbot
    # Loopback only: a reverse proxy on this host terminates TLS.
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      postgres: {condition: service_healthy, required: false}

  worker:
    <<: *proofbot
    profiles: [postgres]
    command: [worker, --port, "8080"]
    deploy: {replicas: 2}
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: docker.io/library/postgres:18.6
    profiles: [postgres]
    restart: unless-stopped
    environment:
      POSTGRES_USER: proofbot
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, proofbot]
      interval: 5s

volumes:
  state:
  database:

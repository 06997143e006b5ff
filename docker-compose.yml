# The gateway, PostgreSQL, and two sample servers that only the gateway can call.
# docs/container.md describes it.
#
#   docker compose up --build --wait
#   docker compose exec gateway gateway token issue docs --subject ana --group staff
name: portcullis

x-hardened: &hardened
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-image: &image
  <<: *hardened
  build: {context: ., target: "${GATEWAY_TARGET:-runtime}"}

x-sample: &sample
  <<: *image
  entrypoint: [tini, --, python, -m, gateway.demo.over_http, --host, 0.0.0.0]
  depends_on:
    secrets: {condition: service_completed_successfully}
  restart: unless-stopped

x-behind: &behind
  postgres: {condition: service_healthy}
  wiki: {condition: service_healthy}
  web: {condition: service_healthy}

services:
  gateway:
    <<: *image
    # Loopback only. To serve others, put TLS in front and set PUBLIC_URL.
    ports: ["127.0.0.1:8080:8080"]
    environment:
      PUBLIC_URL: ${PUBLIC_URL:-http://127.0.0.1:8080}
    volumes:
      - ${GATEWAY_POLICIES:-./policies/compose}:/etc/gateway/policies:ro
      - gateway:/var/lib/gateway
      - &key key-secret:/run/secrets/key:ro
      - &database database-secret:/run/secrets/database:ro
      - &wiki wiki-secret:/run/secrets/wiki:ro
      - &web web-secret:/run/secrets/web:ro
    # The homes of stdio servers, where some build or unpack programs.
    tmpfs: &scratch ["/tmp:exec,mode=1777,size=1g"]
    networks: &everywhere [outside, database, wiki, web]
    depends_on: *behind
    # Longer than the time that running calls get to finish.
    stop_grace_period: 20s
    restart: unless-stopped

  # The only service that can write the policy. Give it your own user, who owns those files:
  #   docker compose run --rm --user "$(id -u):$(id -g)" pin
  pin:
    <<: *image
    profiles: [tools]
    entrypoint: [tini, --, gateway, pin]
    command: []
    environment:
      GATEWAY_STATE: /tmp/state
      XDG_CACHE_HOME: /tmp/cache
    volumes:
      - ${GATEWAY_POLICIES:-./policies/compose}:/etc/gateway/policies
      - *key
      - *database
      - *wiki
      - *web
    tmpfs: *scratch
    networks: *everywhere
    depends_on: *behind
    healthcheck: {disable: true}

  postgres:
    <<: *hardened
    image: postgres:17-trixie
    user: postgres
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/superuser/value
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./docs/deploy/compose/database.sql:/docker-entrypoint-initdb.d/database.sql:ro
      - superuser-secret:/run/secrets/superuser:ro
      - *database
    tmpfs: ["/var/run/postgresql:mode=1777", /tmp]
    networks: [database]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      # Over TCP, which stays closed while the database is being set up.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      start_period: 60s
    restart: unless-stopped

  wiki:
    <<: *sample
    command: [wiki, /run/secrets/wiki/value]
    volumes: [*wiki]
    networks: [wiki]

  web:
    <<: *sample
    command: [web, /run/secrets/web/value]
    volumes: [*web]
    networks: [web]

  # Runs once before the others. It is root, without a capability, since root owns a new volume.
  secrets:
    <<: *image
    user: "0"
    entrypoint: [sh, /secrets.sh]
    command: [/run/secrets]
    volumes:
      - ./docs/deploy/compose/secrets.sh:/secrets.sh:ro
      - key-secret:/run/secrets/key
      - superuser-secret:/run/secrets/superuser
      - database-secret:/run/secrets/database
      - wiki-secret:/run/secrets/wiki
      - web-secret:/run/secrets/web
    network_mode: none
    healthcheck: {disable: true}

# One for each neighbour, so that a server reaches neither another server nor the database.
networks:
  outside:
  database: {internal: true}
  wiki: {internal: true}
  web: {internal: true}

# One for each secret, so that a service can read only those that it mounts.
volumes:
  gateway:
  postgres:
  key-secret:
  superuser-secret:
  database-secret:
  wiki-secret:
  web-secret:

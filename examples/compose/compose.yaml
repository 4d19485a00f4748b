# The demo and a Prometheus that scrapes it:
#   docker compose --file examples/compose/compose.yaml up --build
# Then open http://localhost:9779, and query rate(global_pulsar_in_messages_total[1m]) at http://localhost:9090.
name: promprune-demo

services:
  promprune:
    build: ../..
    # For your own brokers: [serve, --target, "http://broker:8080/metrics", --rules, pulsar, --history, 6h]
    command: [demo]
    environment:
      # Holds the history, and carries the counters' totals across a restart.
      PROMPRUNE_STATE_DIR: /var/lib/promprune
      # The demo keeps its history in a temporary folder instead.
      TMPDIR: /var/lib/promprune
    volumes: ["state:/var/lib/promprune"]
    ports: ["127.0.0.1:9779:9779"]
    read_only: true
    cap_drop: [ALL]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring:/etc/monitoring:ro
    depends_on: [promprune]

volumes:
  state:

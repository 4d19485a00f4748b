# The demo and a Prometheus that scrapes it:
#   docker compose --file examples/compose/compose.yaml up --build
# Then open http://localhost:9779, and query rate(global_pulsar_in_messages_total[1m]) at http://localhost:9090.
name: promprune-demo

services:
  promprune:
    build: ../..
    command: [demo, --listen, "0.0.0.0:9779"]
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

# One JobManager and two small TaskManagers. The lab adds the folders and the ports of the reporter.
jobmanager.rpc.address: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
jobmanager.memory.process.size: 800m
taskmanager.memory.process.size: 1200m
taskmanager.numberOfTaskSlots: 2
parallelism.default: 4
env.java.opts.all: >-
  -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
  --add-opens=java.base/java.util=ALL-UNNAMED --add-opens=java.base/java.lang=ALL-UNNAMED
  --add-opens=java.base/java.nio=ALL-UNNAMED --add-opens=java.base/sun.nio.ch=ALL-UNNAMED
heartbeat.timeout: 5min
pekko.ask.timeout: 2min

execution.checkpointing.interval: 5s
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 10
state.backend.type: rocksdb

metrics.reporter.prometheus.factory.class: org.apache.flink.metrics.prometheus.PrometheusReporterFactory
metrics.latency.interval: 2000
state.backend.rocksdb.metrics.actual-delayed-write-rate: true
state.backend.rocksdb.metrics.background-errors: true
state.backend.rocksdb.metrics.block-cache-capacity: true
state.backend.rocksdb.metrics.block-cache-hit: true
state.backend.rocksdb.metrics.block-cache-usage: true
state.backend.rocksdb.metrics.bytes-written: true
state.backend.rocksdb.metrics.estimate-num-keys: true
state.backend.rocksdb.metrics.estimate-pending-compaction-bytes: true
state.backend.rocksdb.metrics.is-write-stopped: true
state.backend.rocksdb.metrics.stall-micros: true

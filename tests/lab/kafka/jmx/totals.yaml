# Broker names as Strimzi and the JMX exporter's examples spell them: a meter is NAME_total.
lowercaseOutputName: true
includeObjectNames: ['kafka.*:*']
rules:
  # Meters.
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+)PerSec><>Count:'
    name: kafka_$1_$2_$3_total
    cache: true
    type: COUNTER
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+)PerSec, ([\w-]+)=([^,]+)><>Count:'
    name: kafka_$1_$2_$3_total
    cache: true
    type: COUNTER
    labels: {$4: $5}
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+)PerSec, ([\w-]+)=([^,]+), ([\w-]+)=([^,]+)><>Count:'
    name: kafka_$1_$2_$3_total
    cache: true
    type: COUNTER
    labels: {$4: $5, $6: $7}
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+)Percent><>(?:Value|MeanRate):'
    name: kafka_$1_$2_$3_percent
    cache: true
    type: GAUGE
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+)Percent, ([\w-]+)=([^,]+)><>(?:Value|MeanRate):'
    name: kafka_$1_$2_$3_percent
    cache: true
    type: GAUGE
    labels: {$4: $5}
  # Gauges.
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+)><>Value:'
    name: kafka_$1_$2_$3
    cache: true
    type: GAUGE
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+), ([\w-]+)=([^,]+)><>Value:'
    name: kafka_$1_$2_$3
    cache: true
    type: GAUGE
    labels: {$4: $5}
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+), ([\w-]+)=([^,]+), ([\w-]+)=([^,]+)><>Value:'
    name: kafka_$1_$2_$3
    cache: true
    type: GAUGE
    labels: {$4: $5, $6: $7}
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+), ([\w-]+)=([^,]+), ([\w-]+)=([^,]+), ([\w-]+)=([^,]+)><>Value:'
    name: kafka_$1_$2_$3
    cache: true
    type: GAUGE
    labels: {$4: $5, $6: $7, $8: $9}
  # Percentiles.
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+)><>(\d+)thPercentile:'
    name: kafka_$1_$2_$3
    cache: true
    type: GAUGE
    labels: {quantile: '0.$4'}
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+), ([\w-]+)=([^,]+)><>(\d+)thPercentile:'
    name: kafka_$1_$2_$3
    cache: true
    type: GAUGE
    labels: {$4: $5, quantile: '0.$6'}
  # How many values the percentiles have seen.
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+)><>Count:'
    name: kafka_$1_$2_$3_count
    cache: true
    type: COUNTER
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+), ([\w-]+)=([^,]+)><>Count:'
    name: kafka_$1_$2_$3_count
    cache: true
    type: COUNTER
    labels: {$4: $5}
  # Socket threads, and the quorum.
  - pattern: 'kafka\.server<type=socket-server-metrics, listener=(\w+), networkProcessor=(\d+)><>([\w-]+-total):'
    name: kafka_server_socket_server_metrics_$3
    cache: true
    type: COUNTER
    labels: {listener: $1, networkProcessor: $2}
  - pattern: 'kafka\.server<type=socket-server-metrics, listener=(\w+), networkProcessor=(\d+)><>([\w-]+):'
    name: kafka_server_socket_server_metrics_$3
    cache: true
    type: GAUGE
    labels: {listener: $1, networkProcessor: $2}
  - pattern: 'kafka\.server<type=raft-metrics><>([\w-]+):'
    name: kafka_server_raftmetrics_$1
    cache: true
    type: GAUGE

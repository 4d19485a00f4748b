# Broker names as Confluent spells them: a meter is an untyped NAMEpersec, and labels are in lower case.
lowercaseOutputName: true
lowercaseOutputLabelNames: true
includeObjectNames: ['kafka.*:*']
rules:
  # Meters, and how many values the percentiles have seen.
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+)><>Count:'
    name: kafka_$1_$2_$3
    cache: true
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+), ([\w-]+)=([^,]+)><>Count:'
    name: kafka_$1_$2_$3
    cache: true
    labels: {$4: $5}
  - pattern: 'kafka\.([\w.]+)<type=(\w+), name=([\w-]+), ([\w-]+)=([^,]+), ([\w-]+)=([^,]+)><>Count:'
    name: kafka_$1_$2_$3
    cache: true
    labels: {$4: $5, $6: $7}
  - pattern: 'kafka\.server<type=BrokerTopicMetrics, name=(BytesInPerSec|BytesOutPerSec|MessagesInPerSec), topic=([^,]+)><>(\w+MinuteRate):'
    name: kafka_server_brokertopicmetrics_$1_$3
    cache: true
    type: GAUGE
    labels: {topic: $2}
  - pattern: 'kafka\.server<type=BrokerTopicMetrics, name=(BytesInPerSec|BytesOutPerSec|MessagesInPerSec)><>(\w+MinuteRate):'
    name: kafka_server_brokertopicmetrics_$1_$2_alltopics
    cache: true
    type: GAUGE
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
  # Socket threads.
  - pattern: 'kafka\.server<type=socket-server-metrics, listener=(\w+), networkProcessor=(\d+)><>([\w-]+):'
    name: kafka_server_socketservermetrics_$3
    cache: true
    type: GAUGE
    labels: {listener: $1, network_processor: $2}

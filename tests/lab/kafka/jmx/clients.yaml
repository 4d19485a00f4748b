# Producer and consumer metrics, named kafka_consumer_GROUP_ATTRIBUTE as Confluent names them.
lowercaseOutputName: true
includeObjectNames: ['kafka.*:*']
rules:
  - pattern: 'kafka\.(consumer|producer)<type=([\w-]+-metrics), ([\w-]+)=([^,]+)><>([\w-]+):'
    name: kafka_$1_$2_$5
    type: GAUGE
    labels: {$3: $4}
  - pattern: 'kafka\.(consumer|producer)<type=([\w-]+-metrics), ([\w-]+)=([^,]+), ([\w-]+)=([^,]+)><>([\w-]+):'
    name: kafka_$1_$2_$7
    type: GAUGE
    labels: {$3: $4, $5: $6}
  - pattern: 'kafka\.(consumer|producer)<type=([\w-]+-metrics), ([\w-]+)=([^,]+), ([\w-]+)=([^,]+), ([\w-]+)=([^,]+)><>([\w-]+):'
    name: kafka_$1_$2_$9
    type: GAUGE
    labels: {$3: $4, $5: $6, $7: $8}

# A consumer's figures for each partition, named as Strimzi names them. As there, the pattern is not
# anchored, so records-lag-max and records-lead-min lose their ends.
lowercaseOutputName: true
lowercaseOutputLabelNames: true
includeObjectNames: ['kafka.consumer:*']
rules:
  - pattern: 'kafka\.consumer<type=([\w-]+)-metrics, client-id=([^,]+), topic=([^,]+), partition=(\d+)><>(records-(?:\w+-avg|lag|lead))'
    name: kafka_$1_$5
    type: GAUGE
    labels: {clientId: $2, topic: $3, partition: $4}

# How brokers name the partitions of a topic. The searches of history and of the workbench find a topic with all of
# its partitions, and a chart's legend goes by their numbers. No rule depends on this file.
topic_label: topic
# Kafka, and Pulsar with splitTopicAndPartitionLabelInPrometheus: {topic="orders",partition="3"}
number_label: partition
# Pulsar: {topic="persistent://shop/prod/orders-partition-3"}
before_number: -partition-

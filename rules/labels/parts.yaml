# What the brokers' labels mean, where a sample cannot show it. `suggest` and `migrate` go by this.

# Each tells the parts of something apart, so a label that has one value in a sample may have many later.
parts: [topic, partition, subscription, consumer_name, producer_name, subtask_index]

# One target at a time serves the series of a Pulsar topic.
on_one_target: [topic]

# Several Kafka brokers hold copies of a partition, and each serves series for its own.
copied: [partition]

# Rules to put in front of a pack: --rules examples/my-rules.yaml --rules pulsar
rules:
  # One topic in full: each partition, every family. The global_* totals stay as they were.
  # Add `until: 2030-01-31T18:00:00Z` and the rule ends by itself.
  - name: watch-orders
    keep: '{topic=~"persistent://shop/prod/orders(-partition-\\d+)?"}'

  # The pack keeps storage size only for the cluster. This adds it by namespace, for billing.
  - name: storage-by-namespace
    aggregate: pulsar_storage_size{topic!="", subscription=""}
    by: [cluster, namespace]
    as: namespace_*
    continue: true

  # Nobody looks at the JVM's buffer pools.
  - name: no-buffer-pools
    drop: jvm_buffer_pool_*

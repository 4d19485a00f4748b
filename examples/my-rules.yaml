# Rules to put in front of a pack: --rules examples/my-rules.yaml --rules pulsar
rules:
  # One topic in full: each of its series is also served as raw_NAME, and no other series changes.
  # Add `until: 2030-01-31T18:00:00Z` and the rule ends by itself.
  - name: watch-orders
    aggregate: '{topic=~"persistent://shop/prod/orders(-partition-[0-9]+)?"}'
    without: []
    as: raw_*
    merge: sum
    continue: true

  # The pack keeps what is offloaded only for the cluster. This adds it by namespace, for billing.
  - name: offloaded-by-namespace
    aggregate: pulsar_storage_offloaded_size{topic!="", subscription=""}
    by: [cluster, namespace]
    as: namespace_*
    continue: true

  # Nobody looks at the JVM's buffer pools.
  - name: no-buffer-pools
    drop: jvm_buffer_pool_*

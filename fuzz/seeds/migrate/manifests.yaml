kind: ConfigMap
data:
  a.json: |-
    {"panels": [{
      "targets": [{"expr": "max(m)"}]
    }]}
  b.json: "{\"annotations\": {\"list\": [{\"expr\": \"d\"}]}}"
---
panels:
  - targets: [{expr: max(m)}]
  - description: >
      Old text.
    targets:
      - expr: d

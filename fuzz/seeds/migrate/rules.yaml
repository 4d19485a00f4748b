groups:
- rules:
  - alert: a
    expr: 1 + sum(m) # one
  - record: b
    expr: 'sum(m{a=''1''})'
  - alert: c
    expr: "b > \
      sum(m)"
  - alert: d
    expr: |
      sum without (b, instance) (
        rate(r[5m])
      )
  - alert: e
    expr: >-
      up{job="j"}
      == 0
  - &f {alert: f, expr: &g sum(m)}
  - {alert: g, expr: *g}
  - <<: *f
    alert: h

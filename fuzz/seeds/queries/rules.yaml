groups:
- name: g
  rules:
  - record: x
    expr: max(m{b="1"} offset 5m) / on(a) group_left r
  - alert: y
    expr: x > 1 or absent(up{job="j"})

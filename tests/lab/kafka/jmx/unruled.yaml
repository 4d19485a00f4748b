# No rules, as on Amazon MSK: the attribute is in the name and the metric in the label `name`.
includeObjectNames: ['kafka.*:*']

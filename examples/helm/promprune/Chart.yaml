apiVersion: v2
name: promprune
description: Drops and merges high-cardinality broker metrics before Prometheus stores them
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"

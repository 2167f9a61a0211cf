apiVersion: v2
name: driftmon
description: Watches a Kafka topic for drift against a pinned PCA model, and refits and re-projects stored vectors.
type: application
version: 0.2.0
appVersion: 0.2.0

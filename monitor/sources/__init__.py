"""Kafka topics and growing files: followed as a group member, or read back by offset."""

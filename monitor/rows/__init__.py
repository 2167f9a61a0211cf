"""Bytes and files to matrices: message formats, table files, and the Kafka and file sources."""

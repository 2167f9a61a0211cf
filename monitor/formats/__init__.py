"""Bytes to batches: message formats and table files."""

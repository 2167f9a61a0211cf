"""Bytes on a folder or a bucket."""

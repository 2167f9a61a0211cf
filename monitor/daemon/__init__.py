"""The watcher: ingest loop, scheduler, metrics and HTTP."""

"""The watcher: consumer loop, scheduler, metrics and HTTP."""

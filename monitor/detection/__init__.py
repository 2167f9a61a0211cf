"""Numbers only: signals, their control limits, windows, verdicts and contributions."""

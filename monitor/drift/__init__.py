"""Numbers only: the baseline, windows, verdicts and blame."""

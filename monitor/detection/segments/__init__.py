"""Verdicts by segment: a reference for each, and the evidence that gathers over windows."""

"""Backtests, and self-contained HTML: markup, charts and pages."""

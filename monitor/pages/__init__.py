"""Self-contained HTML: markup, charts, and the reports that the command line writes. No scripts, nothing fetched."""

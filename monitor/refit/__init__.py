"""From a request to a candidate: which rows to read back, the fit, and its gates. Nothing here writes."""

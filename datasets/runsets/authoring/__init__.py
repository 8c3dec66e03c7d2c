"""Making datasets from Python: `write`, `annotate` and `derive`."""

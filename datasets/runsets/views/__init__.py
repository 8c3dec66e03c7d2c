"""Reading snapshots as lazy views."""

"""Statistics: each run is measured once, and all are merged to find those that stand out."""

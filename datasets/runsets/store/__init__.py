"""A data directory: datasets, snapshots, manifests and the cache of converted runs."""

"""Datasets that TFDS has built, as sources."""

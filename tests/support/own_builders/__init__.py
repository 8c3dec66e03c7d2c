"""TFDS builders as users write them, one of each shape, and the episodes that they read."""

"""Features as TFDS stores them, and as they are inferred from values."""

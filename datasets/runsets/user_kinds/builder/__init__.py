"""A user's TFDS builder as a reader. Only a build that names one imports this, and so TFDS."""

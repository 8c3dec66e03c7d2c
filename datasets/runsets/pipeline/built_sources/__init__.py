"""What a build does for sources of the `tfds` kind, beyond what their reader can."""

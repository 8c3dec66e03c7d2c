"""Applying a user's function to examples, for `--map` and `derive`."""

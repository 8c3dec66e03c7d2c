"""Kinds that are a user's own class: a `Reader`, or a TFDS builder that is run for each run."""

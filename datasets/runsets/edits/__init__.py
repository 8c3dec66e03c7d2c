"""Changing examples between the reader and the encoder. `sequence` orders the edits."""

"""Changing examples between the reader and the encoder. `chain` puts the edits in order."""

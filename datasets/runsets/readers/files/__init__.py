"""The `files` kind: a run is a folder or a file, and its files become fields by their names.

`finding` says what a run is, and `streams` which of its files make one field. `assembly` reads
each stream with the module for its format, and hands the columns to `episodes.contents`.
"""

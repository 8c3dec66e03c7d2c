"""A JSONL file, joined by line number to the groups of HDF5 files."""

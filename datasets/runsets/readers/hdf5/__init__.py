"""HDF5 files: robot episodes and tables of rows.

`division` finds the runs in a file. `group_runs` and `bundle_runs` load each as a `tree`, which
`tree_fields` turns into an episode. `jsonl/` and `vcr/` join groups to the lines of a JSONL file.
"""

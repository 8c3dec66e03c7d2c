"""Kubric renders: the lossless `kubric` kind and the six MOVi kinds.

The modules here hold the options and find runs, without NumPy. `loading/` opens a run's files,
and `conversion/` makes features and examples of them.
"""

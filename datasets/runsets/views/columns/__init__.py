"""Columns: the small fields of all examples as Arrow, and the queries that stand on them."""

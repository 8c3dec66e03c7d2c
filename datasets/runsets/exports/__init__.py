"""Writing a snapshot for other programs: as Parquet, as WebDataset, or under another TFDS name."""

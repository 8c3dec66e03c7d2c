"""The dataset card: a snapshot described in Markdown and in Croissant."""

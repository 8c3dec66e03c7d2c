"""What the step `discover` stands on: sources, the search for runs, and their names."""

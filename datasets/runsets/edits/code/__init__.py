"""Users' own code: finding it by name, what identifies it, and how it reaches the workers."""

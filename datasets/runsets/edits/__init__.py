"""Users' own code: what identifies it, and how it reaches the workers."""

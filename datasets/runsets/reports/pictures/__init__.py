"""Pictures of examples: as a PNG, as a GIF, and as thumbnails in a notebook."""

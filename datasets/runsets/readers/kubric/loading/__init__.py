"""Opening a Kubric run: its JSON files, its images, and the frames chosen from them."""

"""VCR: a JSONL join whose lines, token features, images and detections have known forms."""

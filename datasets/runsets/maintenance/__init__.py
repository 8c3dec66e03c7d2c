"""Listing, comparing, verifying, repairing, copying and removing what is published."""

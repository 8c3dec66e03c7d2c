"""Values to the bytes of a record, and back."""

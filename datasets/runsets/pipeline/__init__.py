"""A build: discover, plan, convert, check, publish."""

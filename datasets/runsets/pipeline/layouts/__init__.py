"""What the step `publish` stands on: laying runs out in a snapshot, linked or packed."""

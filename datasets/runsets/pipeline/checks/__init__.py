"""What the step `check` stands on: features that agree, splits, and safeguards."""

"""An opened Kubric run as features and examples: in the `lossless` form, or in `movi`'s."""

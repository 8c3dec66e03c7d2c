"""Windows: views whose items are a few consecutive steps of an example."""

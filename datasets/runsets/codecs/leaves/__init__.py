"""One codec for each kind of leaf: how its values are stored, and what follows from that."""

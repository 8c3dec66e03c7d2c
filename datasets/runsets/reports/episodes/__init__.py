"""Robot episodes: figures for each dimension, and the faults that only they have."""

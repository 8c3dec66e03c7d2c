"""Running jobs on Apache Beam."""

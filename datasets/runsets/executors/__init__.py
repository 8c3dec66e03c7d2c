"""Running jobs, in local processes or on Apache Beam."""

"""Running jobs on Apache Beam."""

from runsets import libraries

libraries.require("apache_beam", "Working on Beam")

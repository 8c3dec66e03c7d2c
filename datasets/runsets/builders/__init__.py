"""The TFDS face: the per-run builders and the master. Importing it registers them."""

from runsets import libraries

libraries.require("tensorflow_datasets", "A builder class")

from runsets.builders import compat, master, run  # noqa: E402

__all__ = ["master", "run"]

compat.mend_thumbnails()

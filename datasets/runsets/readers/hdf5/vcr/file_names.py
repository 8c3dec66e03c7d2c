"""The names of VCR's files."""

import re

TOKEN_FILE = re.compile(r"(?P<name>.+)_(?P<mode>answer|rationale)_(?P<split>\w+)\.(h5|hdf5)")
IMAGE_FOLDER = "vcr1images"

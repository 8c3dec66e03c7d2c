"""The light install's list follows the package's, and an old library is refused when it is used."""

import re
import tomllib
from importlib import metadata

import pytest

from projects import ROOT
from runsets import libraries

LEFT_OUT = {
    *("apache-beam", "array-record", "etils", "fsspec", "gcsfs", "importlib-resources"),
    *("mlcroissant", "tensorflow", "tensorflow-datasets"),
}


def test_the_light_install_has_all_other_requirements_with_the_same_bounds():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    expected = [each for each in required if re.match(r"[\w-]+", each)[0] not in LEFT_OUT]
    lines = (ROOT / "requirements-light.txt").read_text().splitlines()
    assert [line for line in lines if not line.startswith("#")] == expected


def test_an_old_library_is_refused_with_the_version_that_is_needed(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda package: "2026.9.0")
    with pytest.raises(libraries.MissingLibraryError, match=r"2026\.12 or later.*found 2026\.9\.0"):
        libraries.require("gcsfs", "This test")

"""Records what a release promises, for tests/promises to hold every later version to it.

Run it in the release's checkout, as `python scripts/record_release.py NAME`, and commit the new
folder tests/data/releases/NAME. A recorded release is never written again.
"""

import argparse
import json
import pathlib
import sys
import tempfile

TESTS = pathlib.Path(__file__).resolve().parents[1] / "tests"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the release's version or commit")
    name = parser.parse_args().name

    sys.path += [str(TESTS / "promises"), str(TESTS / "support")]
    import stored_data
    import surface

    folder = stored_data.RELEASES / name
    if folder.exists():
        parser.error(f"{folder} exists. Give the new release a name of its own.")
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        described = surface.describe(scratch)
    (folder / "surface.json").write_text(json.dumps(described, indent=1, sort_keys=True) + "\n")
    with tempfile.TemporaryDirectory() as scratch:
        stored_data.make(folder / "stored.tar.xz", pathlib.Path(scratch).resolve())
    print(f"Recorded {pathlib.Path(surface.runsets.__file__).parent} in {folder}")


if __name__ == "__main__":
    main()

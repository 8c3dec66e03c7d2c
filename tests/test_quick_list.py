"""quick.txt lists what `bash scripts/test.sh --quick` runs: files, folders or single tests."""

from projects import ROOT


def test_the_list_names_existing_tests_from_every_folder():
    lines = (ROOT / "tests/quick.txt").read_text().splitlines()
    listed = [ROOT / line.partition("::")[0] for line in lines]
    assert [path for path in listed if not path.exists()] == []
    covered = {path if path.is_dir() else path.parent for path in listed}
    slow = ROOT / "tests/trainers"  # It needs an environment of its own.
    assert {path.parent for path in (ROOT / "tests").rglob("test_*.py")} - covered == {slow}

"""A builder that is named by its module."""

import runsets
from projects import ROOT, statuses


def test_an_edited_module_builds_again_in_the_same_process(tmp_path, monkeypatch):
    text = (ROOT / "scripts/examples/throws_builder.py").read_text()
    text = text.replace("class Throws(", "class EditedThrows(")
    module = tmp_path / "edited_throws.py"
    module.write_text(text)
    (tmp_path / "throws/train").mkdir(parents=True)
    (tmp_path / "throws/train/a.txt").write_text("0 5 0")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)

    def build():
        kind = "edited_throws:EditedThrows"
        return runsets.build("throws", kind=kind, data_dir="data", workers=0, progress=False)

    build()
    module.write_text(text.replace('Version("1.0.0")', 'Version("1.10.0")'))
    assert statuses(build()) == {"train/a.txt": "built"}

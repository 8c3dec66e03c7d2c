"""Users' text stays text: on the terminal, and in the commands that messages advise."""

import os
import re
import shlex
import subprocess

import h5py
import numpy as np
import pytest

import notes
import runsets
from runsets import quoting
from runsets.cli import main
from tallies import Tallies

STEERING = "a\x1b[2J\x9b\r\u202eb"


def advised(message, start):
    return shlex.split(re.search(f"`({start}.*?)`", str(message))[1])


def test_no_command_prints_a_name_s_control_characters(project, capsys, caplog):
    notes.write(project.source, "plain")
    project.build(kind="notes")
    notes.write(project.source, STEERING)
    (project.source / f"bad{STEERING}.note").write_bytes(b"\xff")
    with pytest.raises(runsets.BuildError) as caught:
        project.refresh()
    texts = [str(caught.value)]
    for words in (
        "build --name scenes --on-error skip",
        "info scenes --runs",
        "diff scenes:1 scenes",
    ):
        assert main.run([*words.split(), "--data-dir", str(project.data_dir)]) == 0
        texts.append("".join(capsys.readouterr()))
    for text in texts:
        assert r"a\x1b[2J\x9b\r\u202eb" in text
    assert not set("\x1b\x9b\r\u202e") & set("".join([*texts, *caplog.messages]))


@pytest.mark.parametrize("word", [STEERING, "it's \\ $HOME `x` !!\n", "*", os.fsdecode(b"\xff'")])
def test_a_shell_gives_back_the_word_that_was_quoted(word):
    line = quoting.command("printf", "%s", word)
    assert line == quoting.printable(line)
    assert subprocess.check_output(["bash", "-c", line]) == os.fsencode(word)


def test_an_advised_option_keeps_its_values_and_adds_only_that_path(project):
    with h5py.File(project.source / "demo.hdf5", "w") as file:
        episode = file.create_group("data/demo_0")
        for name in ("actions", "secret", "odd, 1"):
            episode[name] = np.zeros((2, 1))
        episode["odd, [1]"] = np.zeros(2, np.longdouble)
    with pytest.raises(runsets.BuildError) as caught:
        project.build(options={"drop": "secret"})
    _, option = advised(caught.value, "--option")
    fields = runsets.info(project.build(options=option).path).features
    assert [path for path in fields if not path.startswith("origin/")] == ["actions", "odd, 1"]


def test_an_advised_removal_works_on_the_data_directory_that_was_meant(tmp_path, monkeypatch):
    usual, other = Tallies(tmp_path / "usual"), Tallies(tmp_path / "an other")
    for tallies in (usual, other):
        tallies.write("a").build()
    monkeypatch.setenv("TFDS_DATA_DIR", str(usual.data_dir))
    (other.snapshot(1) / "manifest.json").unlink()
    assert main.run(advised(other.gc().warnings[0], "runsets")[1:]) == 0
    assert usual.snapshot(1).exists() and not other.snapshot(1).exists()

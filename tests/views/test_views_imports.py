"""Reading stays apart from building."""

import subprocess
import sys

from view_checks import write_numbers

SCRIPT = """
import pickle, sys
import runsets

view = runsets.open("numbers", data_dir=sys.argv[1])
joined = runsets.mix([runsets.concat([view, view[:2]]), view])
view.collate(list(pickle.loads(pickle.dumps(joined))), numpy=True)
view[0], view["n", 1], view.origin(2), view.select_runs(view.runs[0])
print(*sys.modules)
"""


def test_opening_and_reading_import_nothing_that_builds(tmp_path):
    write_numbers(tmp_path, sizes=(2, 1))
    command = [sys.executable, "-c", SCRIPT, tmp_path]
    imported = set(subprocess.check_output(command, text=True).split())
    assert "runsets.views.view" in imported
    assert not imported & {"runsets.pipeline", "runsets.executors", "runsets.readers"}

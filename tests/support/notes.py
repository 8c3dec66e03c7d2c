"""A reader of one-line text files, for tests that need many runs and no pixels."""

import runsets


@runsets.register_reader
class Notes(runsets.Reader):
    kind = "notes"
    detected = False

    def find(self, folder):
        return [folder.run(name) for name in folder.files if name.endswith(".note")]

    def read(self, run):
        words = run.read().decode().split()
        return runsets.Contents([(i, {"word": word}) for i, word in enumerate(words)])


def write(folder, *names):
    """Writes a run for each name, with content of its own."""
    for name in names:
        path = folder / f"{name}.note"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{folder.name}/{name}")
    return folder

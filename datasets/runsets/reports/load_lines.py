"""The line of Python that loads a dataset, as a build, a report, a card and an export give it."""

from runsets.store.snapshot import Snapshot


def by_name(
    name: str,
    split: str,
    *,
    file_format: str | None,
    data_dir: str | None = None,
    has_tfds: bool = True,
) -> str:
    """Returns the call that loads a split by its dataset's name, with stock TFDS if that can."""
    function = "tfds.data_source" if file_format == "array_record" else "tfds.load"
    if not has_tfds:
        function = "runsets.open"
    arguments = [literal(name), f"split={literal(split)}"]
    if data_dir is not None:
        arguments.append(f"data_dir={literal(data_dir)}")
        if not tensorflow_reads(data_dir):
            function = "runsets.open"
    return f"{function}({', '.join(arguments)})"


def of_snapshot(snapshot: Snapshot, split: str) -> str:
    """Returns the call that loads a split from where a snapshot lies, even if it was moved."""
    name, file_format = snapshot.manifest.dataset, snapshot.manifest.settings.file_format
    tail = "/" + name.replace(":", "/")
    if snapshot.path.endswith(tail):
        data_dir = snapshot.path.removesuffix(tail)
        return by_name(name, split, file_format=file_format, data_dir=data_dir)
    folder = literal(snapshot.path)
    if not tensorflow_reads(snapshot.path):
        return f"runsets.open({folder}, split={literal(split)})"
    method = "as_data_source" if file_format == "array_record" else "as_dataset"
    return f"tfds.builder_from_directory({folder}).{method}(split={literal(split)})"


def tensorflow_reads(path: str) -> bool:
    return not path.startswith(("s3://", "az://"))


def literal(text: str) -> str:
    """Returns text as a string of Python, in double quotes."""
    escaped = "".join(repr(character)[1:-1] for character in text)
    return '"' + escaped.replace('"', '\\"') + '"'

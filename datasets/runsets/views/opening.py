"""Finding what a view is to read: a snapshot, or else any dataset that TFDS built."""

from runsets.errors import NotFoundError
from runsets.fs import files
from runsets.store import dataset as datasets
from runsets.store.snapshot import Snapshot


def resolve(reference: files.PathLike, data_dir: files.PathLike | None = None) -> Snapshot:
    """Is `store.dataset.resolve`, but a path may also be that of a built TFDS dataset."""
    if not datasets.is_path(reference):
        return datasets.resolve(reference, data_dir)
    path = files.normalize(reference)
    try:
        return Snapshot(path)
    except NotFoundError:
        from runsets.views import in_place  # Here, so that plain reading loads no kind.

        found = in_place.load(path)
        if found is None:
            raise
        return found

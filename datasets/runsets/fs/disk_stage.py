"""A folder on its way onto the local disk, where publishing is a flush and then one rename."""

import errno
import os
from collections.abc import Callable, Iterable, Sequence

from runsets.errors import StorageError
from runsets.fs import disk_writes
from runsets.fs.filesystem import ConflictError

# gcsfuse answers EMFILE, and Mountpoint one of the others.
_CANNOT_RENAME_FOLDERS = (errno.EMFILE, errno.ENOSYS, errno.ENOTSUP, errno.EPERM)


class DiskStage:
    """Implements `Stage` as a temporary folder beside the target. A copy of it may `link`."""

    def __init__(self, folder: str, target: str) -> None:
        self._folder = folder
        self._target = target
        self._written: set[str] = set()
        self.committed = False

    def local_path(self, name: str) -> str:
        self._written.add(name)
        return f"{self._folder}/{name}"

    def write(self, name: str, data: bytes) -> None:
        disk_writes.create_file(self.local_path(name), data)

    def set_aside(self, name: str) -> None:
        """It lies beside the target already."""

    def rename(self, name: str, new_name: str) -> None:
        os.rename(f"{self._folder}/{name}", self.local_path(new_name))
        self._written.discard(name)

    def link(self, pairs: Iterable[tuple[str, str]]) -> None:
        for source, name in pairs:
            path = f"{self._folder}/{name}"
            try:
                # A linked file was flushed when it was first published.
                if not disk_writes.link_or_copy(source, path):
                    disk_writes.flush(path)
            except FileExistsError:  # A worker died in this job, and it is being done again.
                disk_writes.relink(source, path)

    def commit(
        self, *, last: Sequence[str], check: Callable[[], None] | None = None, flush: bool = True
    ) -> None:
        if check:
            check()
        if flush:
            for name in sorted(self._written):
                disk_writes.flush(f"{self._folder}/{name}")
            disk_writes.flush(self._folder)
        parent = os.path.dirname(self._target)
        disk_writes.make_folder(parent)
        try:
            os.rename(self._folder, self._target)
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
                raise ConflictError(f"{self._target} already exists.") from error
            if error.errno in _CANNOT_RENAME_FOLDERS:
                raise StorageError(
                    f"Cannot write {self._target}: its filesystem cannot rename a folder. If it is "
                    "a mounted bucket, give the bucket's URL as --data-dir, such as gs://BUCKET/data."
                ) from error
            raise
        self.committed = True
        if flush:
            disk_writes.flush(parent)

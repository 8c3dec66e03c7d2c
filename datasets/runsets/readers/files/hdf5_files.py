"""An HDF5 file among others, such as one of BlenderProc's frames."""

from runsets.errors import DataError
from runsets.readers.files import target
from runsets.readers.files.target import Columns, Target
from runsets.readers.hdf5 import division
from runsets.readers.hdf5 import file as hdf5_file
from runsets.readers.hdf5.options import Hdf5Options
from runsets.readers.hdf5.tree import LOADED_BYTES, Loader
from runsets.readers.runs import Run


def read(file: Target) -> Columns:
    """Returns the datasets by their paths, and the attributes below `attributes`."""
    prefix = f"{file.path}/" if file.path else ""
    # The loader knows paths inside the file, where a wildcard may stand for the prefix.
    inside = [each for each in file.options.drop if each.startswith((prefix, "*"))]
    options = Hdf5Options(drop=tuple(each.removeprefix(prefix) for each in inside))
    budget = LOADED_BYTES if file.only is None else 0
    with hdf5_file.opened(file.run, file.name) as root:
        tree = Loader(file.run, file.name, "", options, budget=budget, prefix=prefix).load(root)
    file.dropped.update(prefix + path for path in tree.dropped)
    for warning in tree.warnings:
        file.warn(warning)
    attributes: Columns = {f"{prefix}attributes/{key}": v for key, v in tree.attributes.items()}
    found: Columns = {prefix + path: column for path, column in tree.datasets.items()}
    target.add(found, attributes, file.name)
    file.static.update(attributes)
    return {path: column for path, column in found.items() if file.wants(path)}


def has_no_layout(run: Run) -> bool:
    """Returns whether a file is sound, and of no layout that the kind `hdf5` knows by itself."""
    try:
        division.divide(run, Hdf5Options())
    except (DataError, OSError) as error:
        return isinstance(error.__cause__, division.NoLayoutError)
    return False

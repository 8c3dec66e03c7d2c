"""Turns simulation and sensor runs into one current TensorFlow Datasets dataset.

`__init__.pyi` lists the public API. Each name is loaded on first use, so that building and reading
import neither TFDS nor TensorFlow. The builders are registered once TFDS has been imported.
"""

import lazy_loader as _lazy_loader

from runsets import import_hook as _import_hook
from runsets import notebook as _notebook

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)

_import_hook.import_after("tensorflow_datasets", "runsets.builders")


def _view_table(view: object) -> str:
    # Imported here, since it brings in Pillow and Matplotlib.
    from runsets.reports.pictures import view_table

    return view_table.render(view)


_notebook.set_view_renderer(_view_table)

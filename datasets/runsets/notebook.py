"""Where a view gets its HTML for a notebook.

That table is drawn by `reports`, which is built on views. So views ask here, and the package's
top level, which may know both, supplies the function.
"""

from collections.abc import Callable

# Takes a `View`, which a module this low cannot name. Importing `typing` for `Any` would
# slow `import runsets`.
_view_renderer: Callable[..., str] | None = None


def set_view_renderer(renderer: Callable[..., str]) -> None:
    global _view_renderer
    _view_renderer = renderer


def view_html(view: object) -> str | None:
    """Returns a view as HTML. A notebook that is given None shows the view's `repr`."""
    return None if _view_renderer is None else _view_renderer(view)

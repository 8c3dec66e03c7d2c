"""Dividing a store into runs, each with the files that its scene touches."""

from collections.abc import Iterator

from runsets.errors import DataError
from runsets.readers.l5kit.scenes import ATTRIBUTES, Rows, Store
from runsets.readers.runs import Run


def scenes_of(run: Run) -> Iterator[Run]:
    """Yields a run for each scene. Its detail is the list of its warnings, if it has any."""
    store = Store(run)
    if not len(store):
        raise DataError("scenes/.zarray: found no scenes, expected at least one")
    frames = store.arrays["frames"].layout.rows
    if len(store) > frames:
        raise DataError(
            f"frames/.zarray: found {frames:,} frames for {len(store):,} scenes, "
            "expected at least one for each"
        )
    metadata = [ATTRIBUTES, *(array.layout_file for array in store.arrays.values())]
    reached = dict.fromkeys(store.arrays, 0)
    for number in range(len(store)):
        # Without its row there is no telling a scene from a wrong count, so the store fails.
        store.arrays["scenes"].pieces(number, number + 1)
        located = _located(store, number)
        files = [file for name, rows in located.items() for file in store.arrays[name].files(*rows)]
        # After a damaged scene, it is not known how far the arrays that it points into are used.
        gaps = [(name, reached[name], located[name][0]) for name in located if name in reached]
        reached = {name: rows[1] for name, rows in located.items()}
        if number == len(store) - 1:
            gaps += [(name, end, store.arrays[name].layout.rows) for name, end in reached.items()]
        warnings = [
            f"Rows {start} to {stop - 1} of {name} lie between scenes, or after the last, "
            "and are in no example."
            for name, start, stop in gaps
            if start < stop
        ]
        yield run.piece(str(number), files=metadata + files, detail=warnings or None)


def _located(store: Store, number: int) -> dict[str, Rows]:
    located = {}
    try:
        for name, rows in store.locate(number):
            located[name] = rows
    except DataError:
        pass  # Reading the scene meets the same fault, and fails that scene alone.
    return located

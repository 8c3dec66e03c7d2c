"""The reads of feeding.py, as each store does them. All give the same NumPy arrays."""

import abc
import pathlib
from collections.abc import Sequence
from typing import Any

import imagecodecs
import numpy as np
from feeding_data import Sizes, run_numbers

import runsets

FRAMES = 24
CLIP = 6
OBSERVED = (-1, 1)
ACTIONS = (0, 16)
CONSECUTIVE = 1000

Arrays = list[np.ndarray]


class Ours:
    """runsets. `robot` and `rows` name its datasets of episodes and of rows."""

    def __init__(
        self, work: pathlib.Path, sizes: Sizes, robot: str = "arrays", rows: str = "rows"
    ) -> None:
        def opened(name: str) -> runsets.View:
            return runsets.open(name, data_dir=work)

        self.keys = ("observation", "action") if robot == "rlds" else ("obs", "actions")
        steps = opened(robot)["steps"] if robot == "rlds" else opened(robot)
        self.views = {
            "clips": opened("scenes").select("video", "segmentations").windows(CLIP),
            "windows": steps.windows(dict(zip(self.keys, (OBSERVED, ACTIONS), strict=True))),
            "rows": opened(rows).select("x", "label"),
        }
        self._x = self.views["rows"]["x"]

    def clip(self, index: int) -> Arrays:
        clip = self.views["clips"][index]
        return [clip["video"], clip["segmentations"]]

    def window(self, index: int) -> Arrays:
        window = self.views["windows"][index]
        return [window[self.keys[0]]["image"], window[self.keys[1]]]

    def rows(self, indices: list[int]) -> Arrays:
        batch = self.views["rows"].batch(indices)
        return [batch["x"], batch["label"]]

    def column(self, start: int) -> Arrays:
        return [np.asarray(self._x[start : start + CONSECUTIVE])]

    def filter(self, label: int) -> Arrays:
        return [self.views["rows"].where(f"label = {label}").indices]

    def for_loader(self, name: str) -> dict[str, Any]:
        return {"dataset": self.views[name], "collate_fn": self.views[name].collate}

    def of_loader(self, name: str, batch: Any) -> Sequence[Any]:
        if name == "windows":
            return [batch[self.keys[0]]["image"], batch[self.keys[1]]]
        keys = ("x", "label") if name == "rows" else ("video", "segmentations")
        return [batch[key] for key in keys]


class Peer(abc.ABC):
    """A store with a row for each frame or step. Its PNGs are decoded by libpng, not Pillow."""

    def __init__(self, work: pathlib.Path, sizes: Sizes) -> None:
        self.work = work
        self.sizes = sizes
        lengths = sizes.episode_lengths[run_numbers(work, "arrays")]
        self._starts = np.concatenate([[0], np.cumsum(lengths)])

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.work, self.sizes)

    @abc.abstractmethod
    def take(self, table: str, columns: tuple[str, ...], rows: range | list[int]) -> Arrays:
        """Returns these columns at these rows."""

    def clip(self, index: int) -> Arrays:
        return self.take("scenes", ("video", "segmentations"), self._clip_rows(index))

    def window(self, index: int) -> Arrays:
        return [
            *self.take("robot", ("image",), self._step_rows(index, OBSERVED)),
            *self.take("robot", ("action",), self._step_rows(index, ACTIONS)),
        ]

    def rows(self, indices: list[int]) -> Arrays:
        return self.take("rows", ("x", "label"), indices)

    def column(self, start: int) -> Arrays:
        return self.take("rows", ("x",), range(start, start + CONSECUTIVE))

    def clips(self, indices: list[int]) -> Arrays:
        return _stacked(map(self.clip, indices))

    def windows(self, indices: list[int]) -> Arrays:
        return _stacked(map(self.window, indices))

    def for_loader(self, name: str) -> dict[str, Any]:
        return {"dataset": _Batches(self, name), "collate_fn": _as_tensors}

    def of_loader(self, name: str, batch: Any) -> Sequence[Any]:
        return batch

    def _clip_rows(self, index: int) -> range:
        scene, first = divmod(index, FRAMES - CLIP + 1)
        return range(scene * FRAMES + first, scene * FRAMES + first + CLIP)

    def _step_rows(self, index: int, reach: tuple[int, int]) -> range | list[int]:
        episode = self._starts.searchsorted(index, "right") - 1
        start, stop = self._starts[episode : episode + 2].tolist()
        wanted = range(index + reach[0], index + reach[1])
        if start <= wanted.start and wanted.stop <= stop:
            return wanted
        return [min(max(row, start), stop - 1) for row in wanted]


class Lance(Peer):
    """A call costs Lance more than a row does, so a batch is one call for each column."""

    def __init__(self, work: pathlib.Path, sizes: Sizes) -> None:
        import lance

        super().__init__(work, sizes)
        self._tables = {n: lance.dataset(work / f"{n}.lance") for n in ("scenes", "robot", "rows")}

    def take(self, table: str, columns: tuple[str, ...], rows: range | list[int]) -> Arrays:
        if isinstance(rows, range) and len(rows) >= CONSECUTIVE:
            found = self._tables[table].to_table(list(columns), offset=rows.start, limit=len(rows))
        else:
            found = self._tables[table].take(list(rows), list(columns))
        return [_of_arrow(column) for column in found.columns]

    def filter(self, label: int) -> Arrays:
        found = self._tables["rows"].to_table([], filter=f"label = {label}", with_row_id=True)
        return [found["_rowid"].to_numpy().astype(np.int64)]  # One fragment, so these are indices.

    def clips(self, indices: list[int]) -> Arrays:
        rows = [row for index in indices for row in self._clip_rows(index)]
        return _divided(self.take("scenes", ("video", "segmentations"), rows), len(indices))

    def windows(self, indices: list[int]) -> Arrays:
        found = []
        for column, reach in (("image", OBSERVED), ("action", ACTIONS)):
            rows = [row for index in indices for row in self._step_rows(index, reach)]
            found += self.take("robot", (column,), rows)
        return _divided(found, len(indices))


class HuggingFace(Peer):
    """Hugging Face datasets, memory-mapped, in its format "numpy"."""

    format = "numpy"

    def __init__(self, work: pathlib.Path, sizes: Sizes) -> None:
        import datasets

        super().__init__(work, sizes)
        datasets.disable_progress_bars()
        self._tables = {
            name: datasets.load_from_disk(work / f"{name}.hf")
            for name in ("scenes", "robot", "rows")
        }
        self._narrowed: dict[tuple[str, ...], Any] = {}

    def take(self, table: str, columns: tuple[str, ...], rows: range | list[int]) -> Arrays:
        index = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        found = self._only(table, columns)[index]
        return [self._array(found[column]) for column in columns]

    def filter(self, label: int) -> Arrays:
        (labels,) = self.take("rows", ("label",), range(self.sizes.rows))
        return [np.flatnonzero(labels == label)]  # Far quicker than `Dataset.filter`.

    def _only(self, table: str, columns: tuple[str, ...]) -> Any:
        if columns not in self._narrowed:
            narrowed = self._tables[table].select_columns(list(columns))
            self._narrowed[columns] = narrowed.with_format(self.format)
        return self._narrowed[columns]

    def _array(self, values: Any) -> np.ndarray:
        return _decoded(values) if isinstance(values[0], bytes) else values


class HuggingFaceArrow(HuggingFace):
    """The same in its format "arrow", turned into NumPy by hand."""

    format = "arrow"

    def _array(self, values: Any) -> np.ndarray:
        return _of_arrow(values)


class _Batches:
    """A PyTorch dataset that reads a whole batch in one call."""

    def __init__(self, store: Peer, name: str) -> None:
        self._store = store
        self._name = name

    def __getitems__(self, indices: list[int]) -> Arrays:
        return getattr(self._store, self._name)(indices)


def _as_tensors(arrays: Arrays) -> list[Any]:
    import torch

    return [torch.from_numpy(np.require(array, requirements="W")) for array in arrays]


def _of_arrow(column: Any) -> np.ndarray:
    if column.type == "binary":
        return _decoded(column.to_pylist())
    if not column.type.num_fields:
        return column.to_numpy()
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)


def _decoded(files: Sequence[bytes]) -> np.ndarray:
    return np.stack([np.atleast_3d(imagecodecs.png_decode(bytes(file))) for file in files])


def _stacked(items: Any) -> Arrays:
    return [np.stack(arrays) for arrays in zip(*items, strict=True)]


def _divided(arrays: Arrays, count: int) -> Arrays:
    return [array.reshape(count, -1, *array.shape[1:]) for array in arrays]

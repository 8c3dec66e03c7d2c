"""What the `kubric` kind and the MOVi kinds share: their options, and how they find runs."""

import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from runsets.errors import UsageError
from runsets.readers.kubric import file_names, selection
from runsets.readers.reader import Reader
from runsets.readers.runs import Folder, Run
from runsets.schema import Field

if TYPE_CHECKING:
    from runsets.display import Display

# The features that `layers` may name in place of the files they come from.
FEATURE_LAYERS = {"video": "rgba", "alpha": "rgba", "segmentations": "segmentation"}


class RenderReader(Reader):
    """The options and the search that all Kubric kinds share.

    Attributes:
      size: `HxW`, smaller than the rendered size by a whole factor.
      layers: The layers to keep, by their files' or features' names.
      frames: `START:STOP:STEP`, as a Python slice of the frames.
      clip: Cuts each run into examples of this many frames.
      per_frame: Makes one example of each frame, without a frame axis.
      vary: What may differ between examples: `length`, `size` or both.
      frame_start: The simulation frame of the first image, for runs that do not record it.
    """

    written_last = (file_names.METADATA, file_names.EVENTS)

    size: str | None = None
    layers: tuple[str, ...] = ()
    frames: str | None = None
    clip: int | None = None
    per_frame: bool = False
    vary: tuple[Literal["length", "size"], ...] = ()
    frame_start: int | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            selection.parse_size(self.size)
        if self.frames is not None:
            selection.parse_frames(self.frames)
        if self.clip is not None and self.clip < 1:
            raise UsageError(f"Option clip: found {self.clip}, expected 1 or more frames.")
        if self.clip and self.per_frame:
            raise UsageError("Options clip and per_frame both cut runs into examples. Give one.")

    def option_to_unite(
        self, found: Field | None, expected: Field | None
    ) -> tuple[str, str] | None:
        if not found or not expected or not found.differs_in_size_from(expected):
            return None
        is_layer = len(found.lengths) == 1 and len(found.leaf.shape) == 3 and "/" not in found.path
        return "vary", "size" if is_layer and found.leaf.shape != expected.leaf.shape else "length"

    @classmethod
    def make_display(cls) -> "Display":
        from runsets.readers.kubric.display import KubricDisplay

        return KubricDisplay()

    def time_axes(self, fields: Mapping[str, Field]) -> dict[str, int] | None:
        from runsets.readers.kubric import time_axes

        return {} if self.per_frame else time_axes.of_fields(fields, getattr(self, "typed", ()))

    def find(self, folder: Folder) -> Iterator[Run]:
        seen = _sort_out(tuple(folder.files))
        if len(seen.stills) > 1:
            yield from (folder.run(files[0], files=files) for files in seen.stills)
        elif seen.stills:
            yield folder.run(files=seen.documents + seen.stills[0])
        elif seen.is_sequence:
            yield folder.run(files=seen.documents + self._needed_files(folder, seen))
        elif not folder.folders and file_names.unrendered(folder.files):
            folder.warn(f"{folder.path} holds a scene but no frames yet, so it is not a run.")

    def needed_layers(self, present: dict[str, file_names.Layer]) -> list[str]:
        """Returns the names of the layers to convert, of which some may be missing."""
        if self.layers:
            return layer_names(self.layers, present)
        return sorted(present)

    def _needed_files(self, folder: Folder, seen: "_Seen") -> list[str]:
        needed = self.needed_layers(seen.layers)
        strays = [] if self.layers else sorted(seen.strays.intersection(needed))
        for file in _files_of(seen.layers, strays):
            folder.warn(f"{folder.path}/{file} is ignored: its layer has no other frame.")
        needed = [name for name in needed if name not in strays]
        if any(name not in seen.layers for name in needed):
            needed = list(seen.layers)  # So that the error can say which layers there are.
        return _files_of(seen.layers, needed)


def layer_names(wanted: tuple[str, ...], present: dict[str, file_names.Layer]) -> list[str]:
    """Returns the layers that a list of layers' and features' names stands for, sorted."""
    layer_of_feature = dict(FEATURE_LAYERS)
    if "rgb" in present and "rgba" not in present:
        layer_of_feature["video"] = "rgb"
    return sorted({layer_of_feature.get(name, name) for name in wanted})


class _Seen(NamedTuple):
    """What the names of a folder's files show.

    Attributes:
      stills: The files of each render of one frame.
      is_sequence: Whether the folder is a run of frames, finished or not.
      strays: The layers that have one frame where the others have more.
    """

    documents: list[str]
    stills: list[list[str]]
    is_sequence: bool
    layers: dict[str, file_names.Layer]
    strays: frozenset[str]


# Thousands of folders hold the same names, and every build looks at all of them.
@functools.lru_cache(maxsize=32)
def _sort_out(names: tuple[str, ...]) -> _Seen:
    layers = file_names.sequences(names)
    documents = [name for name in file_names.DOCUMENTS if name in names]
    stills = file_names.stills(names) if file_names.STOCK_LAYERS.isdisjoint(layers) else []
    return _Seen(
        documents=documents,
        stills=[_still_files(still) for still in stills],
        is_sequence=file_names.holds_sequence(layers, names),
        layers=layers,
        strays=frozenset(file_names.strays(layers)),
    )


def _files_of(layers: dict[str, file_names.Layer], chosen: list[str]) -> list[str]:
    return [file for name in chosen for file in layers[name].files.values()]


def _still_files(still: dict[str, file_names.Layer]) -> list[str]:
    return sorted(layer.files[0] for layer in still.values())

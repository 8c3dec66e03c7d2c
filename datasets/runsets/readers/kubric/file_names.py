"""Which files make a Kubric run, judged by their names alone."""

import dataclasses
import functools
import re
from collections.abc import Collection, Iterable

from runsets.errors import DataError, abridged

METADATA = "metadata.json"
EVENTS = "events.json"
RANGES = "data_ranges.json"
DOCUMENTS = (METADATA, EVENTS, RANGES)
FLOWS = ("forward_flow", "backward_flow", "flow")
STOCK_LAYERS = frozenset(
    ["rgba", "rgb", "segmentation", "depth", "normal", "object_coordinates", "uv", *FLOWS]
)

_FRAME = re.compile(r"([^.].*)_([0-9]{5})\.(png|tiff?)")
_STILL = re.compile(r"([^.].*?)(?:_(depth|segmentation))?\.png")
_FRAME_NUMBERS = 10**5
_SCENE_FILES = (".blend", ".bullet")


@dataclasses.dataclass(frozen=True)
class Layer:
    """One kind of image in a run, with its files' names by frame number."""

    name: str
    files: dict[int, str]

    def check_frames(self, count: int, basis: str) -> None:
        """Raises unless the layer has exactly frames 0 to `count` - 1. `basis` says why."""
        found = f"Found {len(self.files)} frames of {self.name}, expected {count} ({basis})."
        surplus = [name for frame, name in self.files.items() if frame >= count]
        if surplus:
            raise DataError(
                f"{abridged(surplus, 3)}: beyond the last frame. {found} "
                "Remove what an earlier render left behind."
            )
        if len(self.files) < count:
            raise DataError(
                f"{abridged(self._missing_files(count), 3)}: missing. {found} "
                "Let the render finish, or render the run again."
            )

    def _missing_files(self, count: int) -> list[str]:
        sample = next(iter(self.files.values()))
        stem = sample.rpartition("_")[0]
        suffix = sample.rpartition(".")[2]
        frames = range(min(count, _FRAME_NUMBERS))
        return [f"{stem}_{frame:05}.{suffix}" for frame in frames if frame not in self.files]


def sequences(names: Iterable[str]) -> dict[str, Layer]:
    """Returns the layers of files named like `rgba_00000.png`."""
    groups: dict[tuple[str, str], dict[int, str]] = {}
    for name in names:
        parsed = _parse_frame(name)
        if parsed:
            stem_and_suffix, frame = parsed
            groups.setdefault(stem_and_suffix, {})[frame] = name
    layers: dict[str, Layer] = {}
    # Of two formats of one layer, the one that Kubric itself writes keeps the name.
    for stem, suffix in sorted(groups, key=_usual_format_first):
        name = stem
        while name in layers:
            name += f"_{suffix}"
        layers[name] = Layer(name, groups[stem, suffix])
    return layers


def stills(names: Iterable[str]) -> list[dict[str, Layer]]:
    """Returns each single frame saved as `NAME.png`, `NAME_depth.png`, `NAME_segmentation.png`."""
    groups: dict[str, dict[str, Layer]] = {}
    for name in names:
        if not name.endswith(".png"):
            continue
        match = _STILL.fullmatch(name)
        if match:
            layer = match[2] or "rgba"
            groups.setdefault(match[1], {})[layer] = Layer(layer, {0: name})
    return [layers for layers in groups.values() if len(layers) > 1]


def holds_sequence(layers: Collection[str], names: Collection[str]) -> bool:
    """Whether a folder with these layers and files is a run of frames, finished or not."""
    if not STOCK_LAYERS.isdisjoint(layers) or RANGES in names:
        return True
    if layers:
        return METADATA in names or EVENTS in names
    if METADATA not in names or EVENTS not in names:
        return False
    return all(name.startswith(".") or name.endswith((".json", *_SCENE_FILES)) for name in names)


def unrendered(names: Collection[str]) -> bool:
    """Whether a folder holds only the scene files that a worker saves before rendering."""
    return bool(names) and all(name.endswith(_SCENE_FILES) for name in names)


def strays(layers: dict[str, Layer]) -> list[str]:
    """Returns the layers that are one odd picture among longer sequences."""
    singles = [name for name, layer in layers.items() if len(layer.files) == 1]
    if not any(len(layer.files) > 2 for layer in layers.values()):
        return []
    return [name for name in singles if name not in STOCK_LAYERS]


def _usual_format_first(stem_and_suffix: tuple[str, str]) -> tuple[bool, str, str]:
    stem, suffix = stem_and_suffix
    usual = "tiff" if stem == "depth" else "png"
    return suffix != usual, stem, suffix


# Runs repeat the same few hundred names, and every build looks at all of them.
@functools.lru_cache(maxsize=2**14)
def _parse_frame(name: str) -> tuple[tuple[str, str], int] | None:
    match = _FRAME.fullmatch(name)
    if not match:
        return None
    stem, frame, suffix = match.groups()
    return (stem, suffix), int(frame)

"""A few small frames of the first runs, made while measuring and kept with their statistics."""

from collections.abc import Iterable

from PIL import Image

from runsets.display import Display, Example
from runsets.reports.pictures import field_choice, image_files, layer_panels, panels
from runsets.store import layout

# What all previews together may take in the page.
BYTES = 2 * 10**6
_MOST_RUNS = 1000
_FRAMES, _SIDE, _GAP = 4, 112, 1


def shown_runs(names: Iterable[str]) -> list[str]:
    """Returns the runs that have a preview, as far as BYTES allows."""
    return sorted(names, key=layout.sort_key)[:_MOST_RUNS]


def draw(example: Example, display: Display, *, is_wanted: bool) -> str | None:
    """Returns a `Statistics.preview`: frames of the most telling layer side by side."""
    layers = field_choice.layers(example)
    if not layers:
        return ""
    if not is_wanted:
        return None
    steps = panels.evenly_spaced(len(layers[0].frames), _FRAMES)
    # The page enlarges small frames, which costs less than encoding them large.
    side = min(_SIDE, len(layers[0].frames[0]))
    panel = layer_panels.draw(example, display, layers[0], steps, side=side)
    width, height = panel.size
    strip = Image.new("RGB", (len(panel.frames) * (width + _GAP) - _GAP, height), "white")
    for place, frame in enumerate(panel.frames):
        strip.paste(frame, (place * (width + _GAP), 0))
    return image_files.webp_url(strip)


class Previews:
    """Keeps those of the runs that come first by name, in whatever order they arrive."""

    def __init__(self, names: Iterable[str]) -> None:
        self._urls = dict.fromkeys(shown_runs(names), "")

    def add(self, name: str, url: str | None) -> None:
        if url and name in self._urls:
            self._urls[name] = url

    def within_limit(self) -> dict[str, str]:
        kept, size = {}, 0
        for name, url in self._urls.items():
            size += len(url)
            if url and size <= BYTES:
                kept[name] = url
        return kept

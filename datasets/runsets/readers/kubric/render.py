"""A run opened for conversion: its documents parsed, its layers complete, its frames chosen."""

from typing import Any

from runsets import json_text, schema
from runsets.errors import DataError, abridged
from runsets.readers.kubric import frames, layout, selection, values
from runsets.readers.kubric.columns import Timeline
from runsets.readers.kubric.layout import EVENTS, METADATA
from runsets.readers.kubric.render_reader import RenderReader
from runsets.readers.runs import Run

# What kubric.Scene takes when a worker does not say.
_DEFAULT_FRAME_START = 1


class Render:
    """What both forms of output are made from.

    Attributes:
      document: The content of metadata.json; empty without the file.
      scene: Its `metadata` part.
      instances_key: The key under which it lists the objects, if it does.
      layers: The layers to convert, by name.
      rendered: The images' (height, width).
      downscale: The factor by which they shrink.
      size: The (height, width) that they shrink to.
    """

    def __init__(self, run: Run, options: RenderReader) -> None:
        self.run, self.options = run, options
        self.warnings: list[str] = []
        self.document = self.parse(METADATA)
        self.scene = self.part("metadata")
        self.instances_key = _instances_key(self.document)
        present = self._needed_layers()
        self.timeline = self._timeline(self._count(present))
        first = self.timeline.clips[0].start
        self.layers = {name: frames.Frames(run, layer, first) for name, layer in present.items()}
        self.rendered = self._rendered_size()
        self.downscale = selection.downscale(self.rendered, options.size)
        self.size = (self.rendered[0] // self.downscale, self.rendered[1] // self.downscale)

    @property
    def declared_size(self) -> schema.Shape:
        return (None, None) if "size" in self.options.vary else self.size

    def parse(self, name: str) -> dict[str, Any]:
        """Returns the content of one of the run's JSON files; empty if there is none."""
        if name not in self.run.files:
            return {}
        try:
            content = json_text.parse(self.run.read(name), name)
        except DataError as error:
            raise DataError(f"{str(error).rstrip('.')}. {values.REMEDY}") from error
        return values.mapping(content, name)

    def part(self, key: str) -> dict[str, Any]:
        """Returns one of the objects at the top of metadata.json; empty if there is none."""
        value = self.document.get(key)
        return {} if value is None else values.mapping(value, f"{METADATA}: {key}")

    def require(self, name: str, reason: str) -> None:
        """Raises if the run lacks a file."""
        if name not in self.run.files:
            raise DataError(
                f"{name}: missing, and {reason}. Let the render finish, or render the run again."
            )

    def frame_start(self, *, needed: bool) -> int:
        """Returns the simulation frame that the first image shows."""
        for key in ("flags", "metadata"):
            if (value := self.part(key).get("frame_start")) is not None:
                return int(values.array(value, f"{METADATA}: {key}.frame_start", (), "int32"))
        if self.options.frame_start is not None:
            return self.options.frame_start
        if needed:
            self.warnings.append(
                f"{METADATA} has no flags.frame_start, so {EVENTS} is aligned with the video by "
                f"Kubric's default, {_DEFAULT_FRAME_START}. Set it with `--option frame_start=N`."
            )
        return _DEFAULT_FRAME_START

    def _needed_layers(self) -> dict[str, layout.Layer]:
        present = layout.sequences(self.run.files)
        if layout.STOCK.isdisjoint(present):
            present = next(iter(layout.stills(self.run.files)), present)
        if not present:
            raise DataError(
                f"found only {abridged(self.run.files)}, expected frames such as rgba_00000.png. "
                "Let the render finish, or render the run again."
            )
        needed = self.options.needed_layers(present)
        if absent := [name for name in needed if name not in present]:
            raise DataError(
                f"layers: found {abridged(sorted(present), 12)}; expected also "
                f"{abridged(absent, 12)}. Render those, or choose with `--option layers=A,B`."
            )
        return {name: present[name] for name in needed}

    def _count(self, layers: dict[str, layout.Layer]) -> int:
        longest = max(layers.values(), key=lambda layer: max(layer.files))
        count, basis = max(longest.files) + 1, f"as {longest.files[max(longest.files)]} shows"
        if "num_frames" in self.scene:
            where = f"{METADATA}: metadata.num_frames"
            count = int(values.array(self.scene["num_frames"], where, (), "int32"))
            basis = f"num_frames in {METADATA}"
        for layer in layers.values():
            layer.check_frames(count, basis)
        return count

    def _timeline(self, count: int) -> Timeline:
        options = self.options
        kept = selection.kept_frames(count, options.frames)
        varies = "length" in options.vary
        length = 1 if options.per_frame else options.clip or len(kept)
        clips = selection.clips(kept, length, keep_short=varies, warnings=self.warnings)
        axis = () if options.per_frame else (None if varies else length,)
        return Timeline(count, clips, axis, whole=len(clips[0]) == count)

    def _rendered_size(self) -> tuple[int, int]:
        sizes = [layer.shape[:2] for layer in self.layers.values()]
        size = max(sizes, key=sizes.count)
        basis = "like the other layers"
        stated = self.scene.get("resolution", [self.scene.get("width"), self.scene.get("height")])
        if isinstance(stated, list) and [type(n) in (int, float) for n in stated] == [1, 1]:
            width, height = values.array(stated, f"{METADATA}: resolution", (2,), "int32").tolist()
            size, basis = (height, width), f"the resolution in {METADATA}"
        for layer in self.layers.values():
            if layer.shape[:2] != size:
                found = "{}x{} pixels".format(*layer.shape)
                raise values.unexpected(layer.first, found, f"{size[0]}x{size[1]} ({basis})")
        return size


def _instances_key(document: dict[str, Any]) -> str | None:
    if document.get("instances") is not None:
        return "instances"
    return next((k for k in ("objects", "object") if values.is_records(document.get(k))), None)

"""A run opened for conversion: its documents parsed, its layers complete, its frames chosen."""

import dataclasses

from runsets import json_text, schema
from runsets.errors import DataError, abridged
from runsets.readers.kubric import file_names, selection
from runsets.readers.kubric.file_names import EVENTS, METADATA, Layer
from runsets.readers.kubric.loading import json_values
from runsets.readers.kubric.loading.frames import Frames
from runsets.readers.kubric.loading.json_values import JsonObject
from runsets.readers.kubric.loading.timeline import Timeline
from runsets.readers.kubric.render_reader import RenderReader
from runsets.readers.runs import Run

# What kubric.Scene takes when a worker does not say.
_DEFAULT_FRAME_START = 1


@dataclasses.dataclass(frozen=True)
class Render:
    """What both forms of output are made from.

    Attributes:
      document: The content of metadata.json; empty without the file.
      scene: Its `metadata` part.
      instances_key: The key under which it lists the objects, if it does.
      layers: The layers to convert, by name.
      rendered_size: The images' (height, width).
      downscale: The factor by which they shrink.
      warnings: Messages for the user, to which the conversion adds.
    """

    run: Run
    options: RenderReader
    document: JsonObject
    scene: JsonObject
    instances_key: str | None
    timeline: Timeline
    layers: dict[str, Frames]
    rendered_size: tuple[int, int]
    downscale: int
    warnings: list[str]

    @classmethod
    def open(cls, run: Run, options: RenderReader) -> "Render":
        """Reads metadata.json and the first image of each layer, and checks that they agree."""
        warnings: list[str] = []
        document = _parse(run, METADATA)
        scene = _part(document, "metadata")
        needed = _needed_layers(run, options)
        timeline = _timeline(_frame_count(needed, scene), options, warnings)
        first_frame = timeline.clips[0].start
        layers = {name: Frames(run, layer, first_frame) for name, layer in needed.items()}
        rendered_size = _rendered_size(layers, scene)
        return cls(
            run=run,
            options=options,
            document=document,
            scene=scene,
            instances_key=_instances_key(document),
            timeline=timeline,
            layers=layers,
            rendered_size=rendered_size,
            downscale=selection.downscale(rendered_size, options.size),
            warnings=warnings,
        )

    @property
    def size(self) -> tuple[int, int]:
        """The (height, width) that the images shrink to."""
        height, width = self.rendered_size
        return height // self.downscale, width // self.downscale

    @property
    def declared_size(self) -> schema.Shape:
        """The (height, width) in the features."""
        return (None, None) if "size" in self.options.vary else self.size

    def parse(self, name: str) -> JsonObject:
        """Returns the content of one of the run's JSON files; empty if there is none."""
        return _parse(self.run, name)

    def part(self, key: str) -> JsonObject:
        """Returns one of the objects at the top of metadata.json; empty if there is none."""
        return _part(self.document, key)

    def require(self, name: str, reason: str) -> None:
        """Raises if the run lacks a file."""
        if name not in self.run.files:
            raise DataError(
                f"{name}: missing, and {reason}. Let the render finish, or render the run again."
            )

    def frame_start(self, *, needed: bool) -> int:
        """Returns the simulation frame that the first image shows."""
        for key in ("flags", "metadata"):
            value = self.part(key).get("frame_start")
            if value is not None:
                return int(json_values.array(value, f"{METADATA}: {key}.frame_start", (), "int32"))
        if self.options.frame_start is not None:
            return self.options.frame_start
        if needed:
            self.warnings.append(
                f"{METADATA} has no flags.frame_start, so {EVENTS} is aligned with the video by "
                f"Kubric's default, {_DEFAULT_FRAME_START}. Set it with `--option frame_start=N`."
            )
        return _DEFAULT_FRAME_START


def _parse(run: Run, name: str) -> JsonObject:
    if name not in run.files:
        return {}
    try:
        content = json_text.parse_large(run.read(name), name)
    except DataError as error:
        raise DataError(f"{str(error).rstrip('.')}. {json_values.REMEDY}") from error
    return json_values.mapping(content, name)


def _part(document: JsonObject, key: str) -> JsonObject:
    value = document.get(key)
    if value is None:
        return {}
    return json_values.mapping(value, f"{METADATA}: {key}")


def _instances_key(document: JsonObject) -> str | None:
    if document.get("instances") is not None:
        return "instances"
    for key in ("objects", "object"):
        if json_values.is_records(document.get(key)):
            return key
    return None


def _needed_layers(run: Run, options: RenderReader) -> dict[str, Layer]:
    present = file_names.sequences(run.files)
    if file_names.STOCK_LAYERS.isdisjoint(present):
        stills = file_names.stills(run.files)
        if stills:
            present = stills[0]
    if not present:
        raise DataError(
            f"found only {abridged(run.files)}, expected frames such as rgba_00000.png. "
            "Let the render finish, or render the run again."
        )
    needed = options.needed_layers(present)
    absent = [name for name in needed if name not in present]
    if absent:
        raise DataError(
            f"layers: found {abridged(sorted(present), 12)}; expected also "
            f"{abridged(absent, 12)}. Render those, or choose with `--option layers=A,B`."
        )
    return {name: present[name] for name in needed}


def _frame_count(layers: dict[str, Layer], scene: JsonObject) -> int:
    """Returns the number of frames, after checking that every layer has them all."""
    if "num_frames" in scene:
        where = f"{METADATA}: metadata.num_frames"
        count = int(json_values.array(scene["num_frames"], where, (), "int32"))
        basis = f"num_frames in {METADATA}"
    else:
        longest = max(layers.values(), key=lambda layer: max(layer.files))
        last_frame = max(longest.files)
        count = last_frame + 1
        basis = f"as {longest.files[last_frame]} shows"
    for layer in layers.values():
        layer.check_frames(count, basis)
    return count


def _timeline(count: int, options: RenderReader, warnings: list[str]) -> Timeline:
    kept = selection.kept_frames(count, options.frames)
    varies = "length" in options.vary
    axis: schema.Shape
    if options.per_frame:
        length = 1
        axis = ()
    else:
        length = options.clip or len(kept)
        axis = (None,) if varies else (length,)
    clips = selection.clips(kept, length, keep_short=varies, warnings=warnings)
    return Timeline(count, clips, axis, whole=len(clips[0]) == count)


def _rendered_size(layers: dict[str, Frames], scene: JsonObject) -> tuple[int, int]:
    """Returns (height, width), after checking that every layer has it."""
    stated = _stated_size(scene)
    if stated:
        height, width = stated
        basis = f"the resolution in {METADATA}"
    else:
        sizes = [(frames.form.height, frames.form.width) for frames in layers.values()]
        height, width = max(sizes, key=sizes.count)
        basis = "like the other layers"
    for frames in layers.values():
        if (frames.form.height, frames.form.width) != (height, width):
            found = f"{frames.form.height}x{frames.form.width} pixels"
            raise json_values.unexpected(frames.first_file, found, f"{height}x{width} ({basis})")
    return height, width


def _stated_size(scene: JsonObject) -> tuple[int, int] | None:
    stated = scene.get("resolution", [scene.get("width"), scene.get("height")])
    if not isinstance(stated, list) or len(stated) != 2:
        return None
    if not all(type(length) in (int, float) for length in stated):
        return None
    width, height = json_values.array(stated, f"{METADATA}: resolution", (2,), "int32").tolist()
    return height, width

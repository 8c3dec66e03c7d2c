"""The six MOVi kinds, as a table of what each adds to their common features."""

from collections.abc import Mapping
from typing import ClassVar

from runsets import schema
from runsets.errors import UsageError, suggestion
from runsets.readers.kubric import layout
from runsets.readers.kubric.render_reader import RenderReader
from runsets.readers.reader import Contents
from runsets.readers.runs import Run

_LAYERS = (
    *("video", "segmentation", "depth", "forward_flow", "backward_flow"),
    *("normal", "object_coordinates"),
)
_SHAPES = ("cube", "cylinder", "sphere")
_MORE_SHAPES = ("cone", "torus", "gear", "torus_knot", "sponge", "spot", "teapot", "suzanne")
_COLOURS = ("blue", "brown", "cyan", "gray", "green", "purple", "red", "yellow")
_CATEGORIES = (
    *("Action Figures", "Bag", "Board Games", "Bottles and Cans and Cups", "Camera", "Car Seat"),
    *("Consumer Goods", "Hat", "Headphones", "Keyboard", "Legos", "Media Cases", "Mouse", "None"),
    *("Shoe", "Stuffed Toys", "Toys"),
)

# Each feature's name, with its key in metadata.json and its form.
_Keys = Mapping[str, tuple[str, schema.Leaf]]
_PAINTED: _Keys = {
    "material_label": ("material", schema.Label(["metal", "rubber"])),
    "color": ("color", schema.Tensor((3,), "float32")),
}
_SCANNED: _Keys = {
    "asset_id": ("asset_id", schema.Text()),
    "category": ("category", schema.Label(_CATEGORIES)),
    "scale": ("scale", schema.Tensor((), "float32")),
}


class MoviReader(RenderReader):
    """Kubric runs in the form of a published MOVi dataset.

    Attributes:
      instance_keys: What the kind adds to each instance.
      scene_keys: What it adds to the scene: `background`, `background_color`, `motion_blur`.
    """

    builder = "movi_run"
    detected = False
    instance_keys: ClassVar[_Keys]
    scene_keys: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        known = [*_LAYERS, "rgba", "rgb", "segmentations"]
        if odd := [name for name in self.layers if name not in known]:
            raise UsageError(
                f"Option layers: {self.kind} has no layer {odd[0]!r}. "
                f"{suggestion(odd[0], _LAYERS)} `--kind kubric` takes any layer."
            )

    def needed_layers(self, present: dict[str, layout.Layer]) -> list[str]:
        names = self._resolve(self.layers or _LAYERS, present)
        return [name for name in names if name != "rgb" or "rgba" not in names]

    def read(self, run: Run) -> Contents:
        from runsets.readers.kubric import movi_form

        return movi_form.convert(run, self, self.instance_keys, self.scene_keys)


class MoviA(MoviReader):
    kind = "movi_a"
    instance_keys: ClassVar[_Keys] = {
        **_PAINTED,
        "shape_label": ("shape", schema.Label(_SHAPES)),
        "size_label": ("size_label", schema.Label(["small", "large"])),
        "color_label": ("color_label", schema.Label(_COLOURS)),
    }


class MoviB(MoviReader):
    kind = "movi_b"
    instance_keys: ClassVar[_Keys] = {
        **_PAINTED,
        "shape_label": ("shape", schema.Label(_SHAPES + _MORE_SHAPES)),
    }
    scene_keys = ("background_color",)


class MoviC(MoviReader):
    kind = "movi_c"
    instance_keys = _SCANNED
    scene_keys: ClassVar[tuple[str, ...]] = ("background",)


class MoviD(MoviC):
    kind = "movi_d"
    instance_keys: ClassVar[_Keys] = {
        **_SCANNED,
        "is_dynamic": ("is_dynamic", schema.Tensor((), "bool")),
    }


class MoviE(MoviD):
    kind = "movi_e"


class MoviF(MoviD):
    kind = "movi_f"
    scene_keys = ("background", "motion_blur")

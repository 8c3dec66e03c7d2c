"""The six MOVi kinds, as a table of what each adds to their common features."""

from collections.abc import Mapping
from typing import ClassVar

from runsets import schema
from runsets.errors import UsageError, suggestion
from runsets.readers.kubric import file_names
from runsets.readers.kubric.render_reader import RenderReader, layer_names
from runsets.readers.reader import Contents
from runsets.readers.runs import Run

_LAYERS = (
    "video",
    "segmentation",
    "depth",
    "forward_flow",
    "backward_flow",
    "normal",
    "object_coordinates",
)
_SHAPES = ("cube", "cylinder", "sphere")
_MORE_SHAPES = ("cone", "torus", "gear", "torus_knot", "sponge", "spot", "teapot", "suzanne")
_COLOURS = ("blue", "brown", "cyan", "gray", "green", "purple", "red", "yellow")
_CATEGORIES = (
    "Action Figures",
    "Bag",
    "Board Games",
    "Bottles and Cans and Cups",
    "Camera",
    "Car Seat",
    "Consumer Goods",
    "Hat",
    "Headphones",
    "Keyboard",
    "Legos",
    "Media Cases",
    "Mouse",
    "None",
    "Shoe",
    "Stuffed Toys",
    "Toys",
)

# Each feature's name, with its key in metadata.json and its form.
_InstanceKeys = Mapping[str, tuple[str, schema.Leaf]]
_PAINTED: _InstanceKeys = {
    "material_label": ("material", schema.Label(["metal", "rubber"])),
    "color": ("color", schema.Tensor((3,), "float32")),
}
_SCANNED: _InstanceKeys = {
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
    instance_keys: ClassVar[_InstanceKeys]
    scene_keys: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        known = [*_LAYERS, "rgba", "rgb", "segmentations"]
        for name in self.layers:
            if name not in known:
                raise UsageError(
                    f"Option layers: {self.kind} has no layer {name!r}. "
                    f"{suggestion(name, _LAYERS)} `--kind kubric` takes any layer."
                )

    def needed_layers(self, present: dict[str, file_names.Layer]) -> list[str]:
        names = layer_names(self.layers or _LAYERS, present)
        if "rgba" in names and "rgb" in names:
            names.remove("rgb")
        return names

    def read(self, run: Run) -> Contents:
        from runsets.readers.kubric.conversion import movi

        return movi.convert(run, self, self.instance_keys, self.scene_keys)


class MoviA(MoviReader):
    kind = "movi_a"
    instance_keys: ClassVar[_InstanceKeys] = {
        **_PAINTED,
        "shape_label": ("shape", schema.Label(_SHAPES)),
        "size_label": ("size_label", schema.Label(["small", "large"])),
        "color_label": ("color_label", schema.Label(_COLOURS)),
    }


class MoviB(MoviReader):
    kind = "movi_b"
    instance_keys: ClassVar[_InstanceKeys] = {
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
    instance_keys: ClassVar[_InstanceKeys] = {
        **_SCANNED,
        "is_dynamic": ("is_dynamic", schema.Tensor((), "bool")),
    }


class MoviE(MoviD):
    kind = "movi_e"


class MoviF(MoviD):
    kind = "movi_f"
    scene_keys = ("background", "motion_blur")

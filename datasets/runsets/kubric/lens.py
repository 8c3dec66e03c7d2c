"""A camera's lens in pixels, and the check that an example's pictures still fit it."""

from collections.abc import Iterable

from runsets.kubric.arrays import Array, Example, Ops, get

STOCK_LAYERS = (
    "video",
    "alpha",
    "rgb",
    "depth",
    "segmentations",
    "forward_flow",
    "backward_flow",
    "normal",
    "object_coordinates",
    "uv",
)


def lens(example: Example, ops: Ops) -> tuple[Array, Array, Array]:
    """Returns the focal length and the principal point, in pixels."""
    paths = ("camera/focal_length", "camera/sensor_width", "metadata/width", "metadata/height")
    focal, sensor, width, height = (ops.float(get(example, path)) for path in paths)
    layers = stock_layers(example)
    if layers:
        # One layer may have been resized for a model, while the others keep the camera's size.
        any_fits = _fits(example, layers[0], ops)
        for name in layers[1:]:
            any_fits = any_fits | _fits(example, name, ops)
        ops.require(any_fits, _misfit(example, layers[0]))
    if "principal_point" not in example["camera"]:
        return focal / sensor * width, (width - 1) / 2, (height - 1) / 2
    centre = ops.float(get(example, "camera/principal_point"))
    return focal / sensor * width, centre[..., 0], centre[..., 1]


def stock_layers(example: Example) -> list[str]:
    """Returns the names of Kubric's own layers that the example holds as pixels."""
    return [name for name in STOCK_LAYERS if len(getattr(example.get(name), "shape", ())) >= 3]


def check_sizes(example: Example, layers: Iterable[str]) -> None:
    """Raises unless each of these layers has the size that the camera describes."""
    ops = Ops(example)
    for name in layers:
        ops.require(_fits(example, name, ops), _misfit(example, name))


def sampling_shift(example: Example, downscale: int | None) -> Array:
    """Returns how far right of and below its centre each pixel of a shrunk layer was taken."""
    factor = Ops(example).float(downscale or example["metadata"].get("downscale", 1))
    return ((factor - 1) // 2 + 0.5) / factor - 0.5


def _fits(example: Example, name: str, ops: Ops) -> Array:
    rows, columns = (ops.float(length) for length in ops.size(get(example, name)))
    height = ops.float(get(example, "metadata/height"))
    width = ops.float(get(example, "metadata/width"))
    if len(height.shape):
        # A batch may be padded below and to the right, which moves no pixel.
        return ops.all((rows >= height) & (columns >= width))
    return (rows == height) & (columns == width)


def _misfit(example: Example, name: str) -> str:
    rows, columns = get(example, name).shape[-3:-1]
    found = f"is {rows}x{columns}, which is not" if rows and columns else "does not have"
    return (
        f"{name} {found} the size in metadata/height and metadata/width, so the camera does not "
        "describe it. Crop with `runsets.kubric.crop` and shrink with `--option size=HxW`, which "
        "keep the camera true."
    )

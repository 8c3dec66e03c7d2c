"""Flow and depth in pixels and world units, however they are stored."""

from runsets.kubric.arrays import Array, Example, Ops, get, to_rank

# Blender reports 1e10, or a little more, where a ray meets nothing.
SKY = 1e9


def flow(example: Example, layer: str = "forward_flow") -> Array:
    """Returns a flow layer in pixels, (..., h, w, 2) as (rows down, columns right).

    Forward and backward flow both point forward in time, over one rendered frame.

    Example:
      down, right = runsets.kubric.flow(example)[0, 20, 30]

    Args:
      example: An example with the layer, and `metadata/LAYER_range` if that is stored as integers.
      layer: `forward_flow` or `backward_flow`.
    """
    return in_units(example, layer, get(example, layer))


def depth(example: Example) -> Array:
    """Returns each pixel's distance from the camera's centre in world units, (..., h, w, 1).

    Example:
      nearest = runsets.kubric.depth(example).min()

    Args:
      example: An example with `depth`, and `metadata/depth_range` if that is stored as integers.
    """
    return in_units(example, "depth", get(example, "depth"))


def sky_mask(example: Example) -> Array:
    """Returns whether each pixel's ray met nothing, as bool (..., h, w, 1).

    Example:
      farthest = runsets.kubric.depth(example)[~runsets.kubric.sky_mask(example)].max()

    Args:
      example: An example with `depth`, and `metadata/depth_range` if that is stored as integers.
    """
    return depth(example) >= SKY


def in_units(example: Example, layer: str, stored: Array) -> Array:
    """Returns values of a layer, all or some, in its units."""
    ops = Ops(example)
    if "float" in str(stored.dtype):
        return ops.float(stored)
    span = ops.float(get(example, f"metadata/{layer}_range"))
    low, high = (to_rank(span[..., end], len(stored.shape)) for end in (0, 1))
    return ops.float(stored) / 65535 * (high - low) + low

"""Kubric examples in real units: flow, depth, the camera, world points, crops and point tracks.

Each function takes an example of the `kubric` kind or a MOVi kind. All but `tracks` also take a
batch, and tensors inside `tf.data.Dataset.map`, and return float32 of the same sort. In shapes,
`...` is the example's frame axis, if it has one, behind any batch axes.

Cameras follow OpenCV: x right, y down, z forward. A pixel position is (x, y) with the centre of
the top left pixel at (0, 0); only `tracks` counts from its corner, as Kubric does.
"""

from runsets.kubric.cropping import crop
from runsets.kubric.geometry import (
    intrinsics,
    project,
    unproject,
    world_points,
    world_to_camera,
    z_depth,
)
from runsets.kubric.point_tracks import tracks
from runsets.kubric.units import depth, flow, sky_mask

__all__ = [
    "crop",
    "depth",
    "flow",
    "intrinsics",
    "project",
    "sky_mask",
    "tracks",
    "unproject",
    "world_points",
    "world_to_camera",
    "z_depth",
]

"""Point tracks: where points on the scene's surfaces are in every frame."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runsets.errors import UsageError
from runsets.kubric import occlusion
from runsets.kubric.arrays import Example
from runsets.kubric.rigid_scene import RigidScene
from runsets.kubric.units import SKY

# Queries are drawn from a random pool of pixels, with this many for each one wanted.
_POOL_PER_QUERY = 100
# Until the others run out, no object gives more than this share of its pixels in the pool.
_LARGEST_SHARE = 0.1


def tracks(
    example: Example,
    *,
    count: int = 256,
    seed: int = 0,
    queries: ArrayLike | None = None,
    downscale: int | None = None,
) -> dict[str, NDArray[Any]]:
    """Returns the paths of N points through an example's T frames, as NumPy arrays.

    Positions are Kubric's raster coordinates: the centre of the top left pixel is (0.5, 0.5).
    Objects must be rigid. Each track passes through its query, and is visible there.

    Example:
      found = runsets.kubric.tracks(example, count=256, seed=0)
      visible_xy = found["target_points"][~found["occluded"]]

    Args:
      example: One example with `depth`, `segmentations`, `camera`, `metadata` and the poses of its
        `instances`. With `normal`, a point is also occluded while its surface faces away.
      count: How many different pixels to draw. Small objects are favoured; sky is never drawn.
      seed: The same seed draws the same pixels.
      queries: Points to follow instead, (N, 3) as (t, y, x).
      downscale: The factor by which a MOVi example was shrunk. The `kubric` kind records it.

    Returns:
      `query_points` (N, 3) as (t, y, x); `target_points` (N, T, 2) as (x, y), also while occluded;
      `occluded` (N, T); `world_points` (N, T, 3); and `instance_ids` (N,), as in `segmentations`.
    """
    scene = RigidScene(example, downscale)
    points = _drawn(scene, count, seed) if queries is None else _checked(queries, scene)
    surface = scene.lift(points)
    world = scene.follow(surface)
    positions, z = scene.project(world)
    occluded = occlusion.occluded(scene, surface, world, positions, z)
    occluded[np.arange(len(points)), surface.frames] = False
    return {
        "query_points": points.astype(np.float32),
        "target_points": positions.astype(np.float32),
        "occluded": occluded,
        "world_points": world.astype(np.float32),
        "instance_ids": surface.ids.astype(np.int32),
    }


def _checked(queries: ArrayLike, scene: RigidScene) -> NDArray[np.float64]:
    try:
        points = np.asarray(queries, np.float64)
    except (TypeError, ValueError) as error:
        raise UsageError("queries: expected numbers, (N, 3) as (t, y, x).") from error
    if points.ndim != 2 or points.shape[1] != 3:
        raise UsageError(f"queries: found shape {points.shape}, expected (N, 3) as (t, y, x).")
    frames, height, width = scene.ids.shape
    inside = ((points >= 0) & (points <= (frames - 1, height, width))).all(axis=1)
    wrong = np.flatnonzero(~inside | (points[:, 0] != np.rint(points[:, 0])))
    if len(wrong):
        raise UsageError(
            f"queries[{wrong[0]}]: found {points[wrong[0]].tolist()}, expected (t, y, x) with a "
            f"whole t below {frames}, y from 0 to {height} and x from 0 to {width}."
        )
    return points


def _drawn(scene: RigidScene, count: int, seed: int) -> NDArray[np.float64]:
    """Returns the centres of different pixels, shared evenly among the objects that can."""
    for name, value in (("count", count), ("seed", seed)):
        if not isinstance(value, numbers.Integral) or value < 0:
            raise UsageError(f"{name}: found {value!r:.60}, expected a whole number from 0.")
    random = np.random.default_rng(seed)
    pool = _pool(scene, random, _POOL_PER_QUERY * count)
    if len(pool) < count:
        pool = _pool(scene, random, scene.ids.size)
    if len(pool) < count:
        raise UsageError(f"count: found {count}, but only {len(pool)} pixels show a surface.")
    ids = scene.ids[*pool.T]
    present, sizes = np.unique(ids, return_counts=True)
    chosen = np.zeros(len(pool), bool)
    wanted = count
    for turn, index in enumerate(np.argsort(sizes, kind="stable")):
        even_share = round(wanted / (len(present) - turn))
        quota = min(even_share, round(sizes[index] * _LARGEST_SHARE))
        chosen[np.flatnonzero(ids == present[index])[:quota]] = True
        wanted -= quota
    chosen[np.flatnonzero(~chosen)[:wanted]] = True
    centres: NDArray[np.float64] = random.permutation(pool[chosen]) + np.array([0, 0.5, 0.5])
    return centres


def _pool(scene: RigidScene, random: np.random.Generator, size: int) -> NDArray[np.intp]:
    """Returns up to `size` pixels that show a surface, as (t, row, column), in random order."""
    flat = random.choice(scene.ids.size, min(size, scene.ids.size), replace=False)
    pixels = np.stack(np.unravel_index(flat, scene.ids.shape), axis=1)
    pool: NDArray[np.intp] = pixels[scene.distance(*pixels.T) < SKY]
    return pool

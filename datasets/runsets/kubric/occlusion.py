"""Whether a tracked point is hidden in a frame, by the rules of Kubric's point-tracking data."""

import numpy as np
from numpy.typing import NDArray

from runsets.kubric.rigid_scene import Floats, Indices, RigidScene, SurfacePoints

# What is nearer than this share of a point's distance hides it.
_NEARER = 0.99
# Normals that differ by more than this from most of their neighbours say little.
_ROUGH = 0.05
_DIAGONALS = ((-1, -1), (-1, 1), (1, -1), (1, 1))


def occluded(
    scene: RigidScene, points: SurfacePoints, world: Floats, positions: Floats, z: Floats
) -> NDArray[np.bool_]:
    """Returns (N, T), given the points' world positions, raster positions and z-depths."""
    frame_count, height, width = scene.ids.shape
    frames = np.arange(frame_count)
    in_view = (z > 0) & ((positions >= 0) & (positions <= (width, height))).all(axis=-1)
    sight_lines = world - scene.eyes
    rows, columns = scene.around(positions)
    farthest = scene.distance(frames, rows, columns).max(axis=0)
    covered = farthest < _NEARER * np.linalg.norm(sight_lines, axis=-1)
    on_its_body = (scene.ids[frames, rows, columns] == points.ids[:, None]).any(axis=0)
    hidden: NDArray[np.bool_] = ~in_view | covered | ~on_its_body
    if "normal" in scene.example:
        hidden |= _facing_away(scene, points, sight_lines)
    return hidden


def _facing_away(
    scene: RigidScene, points: SurfacePoints, sight_lines: Floats
) -> NDArray[np.bool_]:
    """Finds points on the far side of thin objects, which depth alone cannot tell."""
    normals = _normals(scene, points.frames, points.rows, points.columns)
    unlike_neighbours = np.zeros(len(normals), int)
    for down, across in _DIAGONALS:
        beside = _normals(scene, points.frames, points.rows + down, points.columns + across)
        unlike_neighbours += np.linalg.norm(beside - normals, axis=-1) > _ROUGH
    local = np.einsum("nji,nj->ni", scene.rotations[points.ids, points.frames], normals)
    turned = np.einsum("ntij,nj->nti", scene.rotations[points.ids], local)
    away: NDArray[np.bool_] = (turned * sight_lines).sum(axis=-1) > 0
    away_at_query = away[np.arange(len(away)), points.frames]
    trusted: NDArray[np.bool_] = (points.ids > 0) & (unlike_neighbours < 3) & ~away_at_query
    return away & trusted[:, None]


def _normals(scene: RigidScene, frames: Indices, rows: Indices, columns: Indices) -> Floats:
    """Returns normals in world axes, and zero beyond the picture."""
    _, height, width = scene.ids.shape
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    stored = scene.example["normal"][frames, rows % height, columns % width]
    normals = stored if stored.dtype.kind == "f" else stored / np.iinfo(stored.dtype).max * 2 - 1
    return np.where(inside[:, None], normals, 0)

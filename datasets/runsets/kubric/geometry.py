"""The camera of a Kubric example: from pixels to world points, and back."""

from runsets.kubric.arrays import Array, Example, Ops, append_axes, get, to_rank
from runsets.kubric.lens import check_sizes, lens, sampling_shift
from runsets.kubric.units import depth


def z_depth(example: Example, *, downscale: int | None = None) -> Array:
    """Returns each pixel's distance along the camera's axis, (..., h, w, 1).

    Example:
      disparity = 1 / runsets.kubric.z_depth(example)

    Args:
      example: An example with `depth`, `camera` and `metadata`.
      downscale: The factor by which a MOVi example was shrunk. The `kubric` kind records it.
    """
    return _camera_points(example, downscale)[..., 2:]


def intrinsics(example: Example) -> Array:
    """Returns the camera matrix in pixels of the stored size, (3, 3) for each example.

    Example:
      focal_pixels = runsets.kubric.intrinsics(example)[0, 0]

    Args:
      example: An example with `camera` and `metadata`.
    """
    ops = Ops(example)
    focal, x, y = lens(example, ops)
    zero = focal * 0
    return ops.matrix([[focal, zero, x], [zero, focal, y], [zero, zero, zero + 1]])


def world_to_camera(example: Example) -> Array:
    """Returns each frame's matrix from world to camera coordinates, (..., 4, 4).

    Example:
      camera_to_world = np.linalg.inv(runsets.kubric.world_to_camera(example))

    Args:
      example: An example with `camera/positions` and `camera/quaternions`.
    """
    ops = Ops(example)
    axes, position = _pose(example, ops)
    rows = [[*axis, -_dot(axis, position)] for axis in axes]
    zero = position[0] * 0
    return ops.matrix([*rows, [zero, zero, zero, zero + 1]])


def world_points(example: Example, *, downscale: int | None = None) -> Array:
    """Returns the world position of every pixel, (..., h, w, 3).

    Shrinking by an even factor takes depth from slightly beside each new pixel's centre.

    Example:
      heights = runsets.kubric.world_points(example)[..., 2]

    Args:
      example: An example with `depth`, `camera` and `metadata`.
      downscale: The factor by which a MOVi example was shrunk. The `kubric` kind records it.
    """
    return _to_world(example, _camera_points(example, downscale), inner=2)


def unproject(example: Example, pixels: Array, z: Array) -> Array:
    """Returns the world points (..., n, 3) that lie behind some pixels.

    Example:
      pixels, z = runsets.kubric.project(example, [[0.0, 0.0, 1.0]])
      points = runsets.kubric.unproject(example, pixels, z)  # (0, 0, 1) in each frame.

    Args:
      example: An example with `camera` and `metadata`.
      pixels: Positions (x, y), (..., n, 2).
      z: Each point's distance along the camera's axis, (..., n).
    """
    ops = Ops(example)
    pixels, z = ops.float(pixels), ops.float(z)
    rank = len(get(example, "camera/positions").shape)
    focal, x, y = (to_rank(value, rank) for value in lens(example, ops))
    across = (pixels[..., 0] - x) / focal * z
    down = (pixels[..., 1] - y) / focal * z
    z = z + 0 * across  # Broadcasts it, in NumPy and TensorFlow alike.
    return _to_world(example, ops.stack([across, down, z]), inner=1)


def project(example: Example, points: Array) -> tuple[Array, Array]:
    """Returns the pixels (..., n, 2) and z-depths (..., n) of world points.

    Behind the camera, z is negative. `(pixels + 0.5) / (width, height)` is what Kubric calls an
    image position.

    Example:
      pixels, z = runsets.kubric.project(example, [[0.0, 0.0, 0.0]])  # The world's origin.

    Args:
      example: An example with `camera` and `metadata`.
      points: (..., n, 3). Points of shape (n, 3) are seen in every frame.
    """
    ops = Ops(example)
    axes, position = _pose(example, ops, inner=1)
    points = ops.float(points)
    offset = [points[..., index] - position[index] for index in range(3)]
    across, down, z = (_dot(axis, offset) for axis in axes)
    focal, x, y = (to_rank(value, len(position[0].shape)) for value in lens(example, ops))
    return ops.stack([across / z * focal + x, down / z * focal + y]), z


def _dot(a: list[Array], b: list[Array]) -> Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _pose(example: Example, ops: Ops, inner: int = 0) -> tuple[list[list[Array]], list[Array]]:
    """Returns the camera's three axes and its position in the world, component by component.

    Each component has `inner` axes of length 1 appended, to broadcast over points or pixels.
    """
    position = ops.float(get(example, "camera/positions"))
    quaternion = ops.float(get(example, "camera/quaternions"))
    w, x, y, z = (append_axes(quaternion[..., index], inner) for index in range(4))
    s = 2 / (w * w + x * x + y * y + z * z)
    # Kubric's camera looks along its -z with +y up, so two axes change sign.
    right = [1 - s * (y * y + z * z), s * (x * y + w * z), s * (x * z - w * y)]
    down = [s * (w * z - x * y), s * (x * x + z * z) - 1, -s * (y * z + w * x)]
    forward = [-s * (x * z + w * y), s * (w * x - y * z), s * (x * x + y * y) - 1]
    return [right, down, forward], [append_axes(position[..., index], inner) for index in range(3)]


def _camera_points(example: Example, downscale: int | None) -> Array:
    ops = Ops(example)
    distance = depth(example)[..., 0]
    check_sizes(example, ["depth"])
    rank = len(distance.shape)
    focal, x, y = (to_rank(value, rank) for value in lens(example, ops))
    shift = to_rank(sampling_shift(example, downscale), rank)
    across = (ops.positions(distance, -1) + shift - x) / focal
    down = (ops.positions(distance, -2)[:, None] + shift - y) / focal
    z = distance / (across * across + down * down + 1) ** 0.5
    return ops.stack([across * z, down * z, z])


def _to_world(example: Example, points: Array, *, inner: int) -> Array:
    ops = Ops(example)
    axes, position = _pose(example, ops, inner)
    local = [points[..., index] for index in range(3)]
    return ops.stack([position[i] + _dot([axis[i] for axis in axes], local) for i in range(3)])

"""Made-up robot episodes that are healthy, for tests to spoil."""

import numpy as np

GRIPPER, UNUSED = 6, 5


def episode(seed, steps=40, offset=0.0):
    """Returns an arm that sweeps smoothly, with a binary gripper and a dimension it never uses."""
    rng = np.random.default_rng(seed)
    time = np.linspace(0, 1, steps)[:, None]
    action = offset + np.sin(time * rng.uniform(3, 6, 7) + rng.uniform(0, 6, 7))
    action += rng.normal(0, 0.01, action.shape)
    action[:, UNUSED] = 0
    action[:, GRIPPER] = np.arange(steps) >= rng.integers(1, steps)
    state = action + rng.normal(0, 0.001, action.shape)
    return {
        "action": action.astype(np.float32),
        "observation": {
            "state": state.astype(np.float32),
            "front": _camera(steps, seed),
            "wrist": _camera(steps, seed + 1),
        },
        "is_first": np.arange(steps) == 0,
        "is_last": np.arange(steps) == steps - 1,
        "is_terminal": np.arange(steps) == steps - 1,
        "discount": np.ones(steps, np.float32),
    }


def episodes(count, **options):
    """Returns runs of one episode each, by name."""
    return {f"ep{seed}": [episode(seed, **options)] for seed in range(count)}


def faulty_episodes():
    """Returns ten runs, of which ep2, ep4 and ep6 each have one fault."""
    runs = episodes(10)
    wrist = runs["ep2"][0]["observation"]["wrist"]
    wrist[15:] = wrist[15]
    state = runs["ep4"][0]["observation"]["state"]
    state[:, :GRIPPER] = state[0, :GRIPPER] + np.random.default_rng(0).normal(0, 0.001, (40, 6))
    runs["ep6"][0]["action"][17, 3] = 9
    return runs


def _camera(steps, seed):
    """Returns frames in which a bright bar crosses a plain ground."""
    frames = np.full((steps, 24, 32, 3), (60, 70 + 9 * (seed % 9), 110), np.uint8)
    for step, frame in enumerate(frames):
        frame[6:18, step % 30 : step % 30 + 3] = 240
    return frames

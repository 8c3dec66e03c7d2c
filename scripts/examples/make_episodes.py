"""Writes made-up robot episodes in LIBERO's HDF5 layout, for the manual's tutorials.

python scripts/examples/make_episodes.py episodes/monday.hdf5 "turn on the stove"
"""

import argparse
import json
import pathlib

import h5py
import numpy as np

EPISODES = 4
STEPS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=pathlib.Path, help="the HDF5 file to write")
    parser.add_argument("instruction", help="what the robot was asked to do")
    arguments = parser.parse_args()

    # Another instruction gives other values, so that two files are no copies of each other.
    rng = np.random.default_rng(list(arguments.instruction.encode()))
    arguments.path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(arguments.path, "w") as file:
        for number in range(EPISODES):
            episode = file.create_group(f"data/demo_{number}")
            episode["actions"] = rng.uniform(-1, 1, (STEPS, 7))
            episode["obs/ee_states"] = rng.normal(size=(STEPS, 6))
            episode["obs/agentview_rgb"] = rng.integers(0, 256, (STEPS, 64, 64, 3), np.uint8)
        problem = {"language_instruction": arguments.instruction}
        file["data"].attrs["problem_info"] = json.dumps(problem)


if __name__ == "__main__":
    main()

"""Trains a small NumPy model from a Grain loader, and resumes where its checkpoint left off.

python scripts/examples/train_grain.py scenes --checkpoint state.json
"""

import argparse
import itertools
import json
import pathlib

import grain
import numpy as np

import runsets


def main(arguments: list[str] | None = None) -> list[float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a name, a pinned version or a snapshot's path")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--checkpoint", type=pathlib.Path)
    options = parser.parse_args(arguments)

    # Every pair of consecutive frames. No other frame or layer is read for one.
    layers = runsets.open(options.dataset, split="train").select("video", "segmentations")
    clips = layers.windows(2)
    sampler = grain.samplers.IndexSampler(len(clips), shuffle=True, seed=0)
    operations = [grain.transforms.Batch(4)]
    batches = iter(grain.DataLoader(data_source=clips, sampler=sampler, operations=operations))
    weights = np.zeros(4)
    if options.checkpoint and options.checkpoint.exists():
        saved = json.loads(options.checkpoint.read_text())
        batches.set_state(saved["loader"].encode())  # Refused if the data is not the same.
        weights = np.array(saved["weights"])

    losses = []
    for batch in itertools.islice(batches, options.steps):
        colours = batch["video"].reshape(-1, 3) / 255
        target = batch["segmentations"].reshape(-1) > 0
        logits = colours @ weights[:3] + weights[3]
        errors = 1 / (1 + np.exp(-logits)) - target
        weights -= 0.5 * np.append(errors @ colours, errors.sum()) / len(target)
        losses.append(float(np.mean(np.logaddexp(0, logits) - target * logits)))
        print(f"loss {losses[-1]:.4f}")
    if options.checkpoint:
        state = {"loader": batches.get_state().decode(), "weights": weights.tolist()}
        options.checkpoint.write_text(json.dumps(state))
    return losses


if __name__ == "__main__":
    main()

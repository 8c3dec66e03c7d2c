"""Trains a small PyTorch model to tell objects from background in a dataset of Kubric runs.

python scripts/examples/train_torch.py scenes
"""

import argparse

import torch

import runsets


def main(arguments: list[str] | None = None) -> list[float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a name, a pinned version or a snapshot's path")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args(arguments)

    # Every pair of consecutive frames. No other frame or layer is read for one.
    layers = runsets.open(options.dataset, split="train").select("video", "segmentations")
    clips = layers.windows(2)
    torch.manual_seed(0)
    loader = torch.utils.data.DataLoader(
        clips, batch_size=4, shuffle=True, num_workers=options.workers, collate_fn=clips.collate
    )
    model = torch.nn.Linear(3, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)

    losses = []
    for epoch in range(options.epochs):
        total = 0.0
        for batch in loader:
            logits = model(batch["video"] / 255)
            target = (batch["segmentations"] > 0).float()
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, target)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item() * len(target)
        losses.append(total / len(clips))
        print(f"epoch {epoch}: loss {losses[-1]:.4f}")
    return losses


if __name__ == "__main__":
    main()

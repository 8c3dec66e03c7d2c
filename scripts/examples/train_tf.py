"""Trains a small TensorFlow model to tell objects from background in a dataset of Kubric runs.

python scripts/examples/train_tf.py scenes
"""

import argparse

import tensorflow as tf

import runsets


def main(arguments: list[str] | None = None) -> list[float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a name, a pinned version or a snapshot's path")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args(arguments)

    # Every pair of consecutive frames. No other frame or layer is read for one.
    layers = runsets.open(options.dataset, split="train").select("video", "segmentations")
    clips = layers.windows(2)
    order = tf.data.Dataset.range(len(clips)).shuffle(len(clips), seed=0)
    batches = clips.as_dataset(order).batch(4).prefetch(tf.data.AUTOTUNE)
    weights, bias = tf.Variable(tf.zeros((3, 1))), tf.Variable(0.0)

    losses = []
    for epoch in range(options.epochs):
        total = 0.0
        for batch in batches:
            target = tf.cast(batch["segmentations"] > 0, tf.float32)
            with tf.GradientTape() as tape:
                logits = tf.cast(batch["video"], tf.float32) / 255 @ weights + bias
                loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(target, logits))
            slopes = tape.gradient(loss, [weights, bias])
            weights.assign_sub(0.5 * slopes[0])
            bias.assign_sub(0.5 * slopes[1])
            total += float(loss) * len(target)
        losses.append(total / len(clips))
        print(f"epoch {epoch}: loss {losses[-1]:.4f}")
    return losses


if __name__ == "__main__":
    main()

"""Times the womd kind against a plain TFDS builder, and on a shard ten times as long.

The records are made up, in the layout of release 1.2: 128 agents and 30,000 map points.
"""

import pathlib

import against_plain_builder as shared  # isort: split

import womd_samples as made

SIZES = {"agents": 128, "points": 30_000, "signals": 16}


def write_shards(folder: pathlib.Path, records: int, shards: int = 1) -> None:
    scenarios = [made.scenario(seed, **SIZES) for seed in range(8)]
    serialized = [(made.serialize(each), each["scenario/id"].item()) for each in scenarios]
    for shard in range(shards):
        numbered = ((number, *serialized[number % 8]) for number in range(shard, records, shards))
        content = (record.replace(name, b"%016x" % number) for number, record, name in numbered)
        made.write_shard(folder / made.shard_name(shard, shards), content)


def build_plain(source: pathlib.Path, data_dir: pathlib.Path) -> None:
    """Parses as Waymo's tutorial does, in tf.data, and hands the arrays to TFDS."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    types = {"f": tf.float32, "i": tf.int64, "O": tf.string}
    spec = {
        name: tf.io.FixedLenFeature(values.shape, types[values.dtype.kind])
        for name, values in made.scenario(**SIZES).items()
    }

    class PlainWomd(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                name: tfds.features.Tensor(shape=each.shape, dtype=each.dtype)
                for name, each in spec.items()
            }
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, dl_manager):
            return {"training": self._generate_examples()}

        def _generate_examples(self):
            records = tf.data.TFRecordDataset(sorted(map(str, source.iterdir())))
            parsed = records.map(lambda record: tf.io.parse_single_example(record, spec))
            yield from enumerate(parsed.prefetch(4).as_numpy_iterator())

    PlainWomd(data_dir=data_dir).download_and_prepare()


def main() -> None:
    parser = shared.arguments(__doc__)
    parser.add_argument("--records", type=int, default=1000, help="in all, and in the long shard")
    with shared.started(parser, build_plain) as (flags, work):
        if flags.only != "scaling":
            write_shards(work / "source", flags.records, shards=4)
            print(f"{flags.records} records in 4 shards\n")
            shared.race(__file__, work / "source", work, key="scenario/id")
        if flags.only != "ratio":
            shared.scaling(write_shards, flags.records // 10, work)


if __name__ == "__main__":
    main()

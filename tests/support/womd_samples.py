"""Made-up Waymo Open Motion records, serialized by protobuf itself."""

import functools
import struct

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from runsets.shards import tfrecord

STATE = ["x", "y", "z", "length", "width", "height", "bbox_yaw", "vel_yaw"]
STATE += ["velocity_x", "velocity_y", "speed"]


def scenario(seed=0, *, agents=12, points=50, signals=4, steps=(10, 1, 80), car=8, paths=None):
    """Returns the 72 features of one scenario in their true shapes, and any paths'."""
    rng = np.random.default_rng(seed)

    def floats(*shape):
        return rng.normal(0, 1000, shape).astype(np.float32)

    def ints(high, *shape):
        return rng.integers(-1, high, shape)

    slots = np.arange(agents)
    found = {
        "scenario/id": np.array(f"{rng.integers(2**62):016x}".encode(), object),
        "roadgraph_samples/xyz": floats(points, 3),
        "roadgraph_samples/dir": floats(points, 3),
        "roadgraph_samples/id": ints(700, points, 1),
        "roadgraph_samples/type": ints(21, points, 1),
        "roadgraph_samples/valid": ints(2, points, 1).clip(0),
        "state/id": slots.astype(np.float32) + 100,
        "state/type": ints(5, agents).astype(np.float32),
        # The last slot is padding, whose flags are -1.
        "state/is_sdc": np.where(slots == agents - 1, -1, slots == car),
        "state/tracks_to_predict": np.where(slots == agents - 1, -1, slots < 3),
        "state/objects_of_interest": ints(2, agents),
        "state/difficulty_level": ints(3, agents),
    }
    for period, count in zip(("past", "current", "future"), steps, strict=True):
        state, lights = f"state/{period}", f"traffic_light_state/{period}"
        found |= {f"{state}/{name}": floats(agents, count) for name in STATE}
        found[f"{state}/valid"] = ints(4, agents, count).clip(0, 1)
        found[f"{state}/timestamp_micros"] = ints(9_000_000, agents, count)
        found |= {f"{lights}/{name}": floats(count, signals) for name in "xyz"}
        found |= {f"{lights}/{name}": ints(9, count, signals) for name in ("id", "state", "valid")}
        found[f"{lights}/timestamp_micros"] = ints(9_000_000, count)
    if paths:
        found |= {f"path_samples/{name}": ints(2, *paths) for name in ("valid", "id")}
        found["path_samples/xyz"] = floats(*paths, 3)
        found["path_samples/arc_length"] = floats(*paths)
        found["path_samples/on_route"] = ints(2, paths[0], 1)
    return found


def serialize(features, *, packed=True):
    """Returns a tf.Example of flat lists. A value of None is a feature of no type."""
    example = _example_class(packed)()
    for name, values in features.items():
        feature = example.features.feature.add(key=name).value
        feature.SetInParent()
        if values is not None:
            kind = {"f": "float_list", "i": "int64_list", "O": "bytes_list"}[values.dtype.kind]
            getattr(feature, kind).value.extend(values.reshape(-1).tolist())
    return example.SerializeToString()


def scenario_proto():
    """Returns the other download's record: timestamps, one track, an id and the current step."""
    timestamps = b"".join(b"\x09" + struct.pack("<d", step / 10) for step in range(91))
    return timestamps + b"\x12\x04\x08\x07\x10\x01" + b"\x2a\x04a3bb" + b"\x50\x0a"


def write_shard(path, records):
    """Writes a TFRecord file of scenarios, or of records that are serialized already."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for record in records:
            data = record if isinstance(record, bytes) else serialize(record)
            header, footer = tfrecord.frame(len(data), tfrecord.crc32c(data))
            file.writelines((header, data, footer))
    return path


def shard_name(number, total, split="training"):
    return f"{split}_tfexample.tfrecord-{number:05}-of-{total:05}"


@functools.cache
def _example_class(packed):
    # TensorFlow has this class, but importing it takes seconds.
    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    lists = [("bytes_list", one, "Bytes"), ("float_list", one, "Floats")]
    messages = {
        "Bytes": [("value", many, field.TYPE_BYTES)],
        "Floats": [("value", many, field.TYPE_FLOAT)],
        "Ints": [("value", many, field.TYPE_INT64)],
        "Feature": [*lists, ("int64_list", one, "Ints")],
        "Entry": [("key", one, field.TYPE_STRING), ("value", one, "Feature")],
        "Features": [("feature", many, "Entry")],
        "Example": [("features", one, "Features")],
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for message, fields in messages.items():
        added = file.message_type.add(name=message)
        for number, (name, label, kind) in enumerate(fields, 1):
            typed = {"type_name": f".{kind}"} if isinstance(kind, str) else {"type": kind}
            made = added.field.add(name=name, number=number, label=label, **typed)
            if message in ("Floats", "Ints"):
                made.options.packed = packed
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))

"""`--map`: a user's function among the edits."""

import dataclasses
import functools
from collections.abc import Iterator

from runsets import schema
from runsets.codecs import encoding
from runsets.codecs.decoding import nest
from runsets.edits import columns, slots
from runsets.edits.code.inputs import Watch
from runsets.edits.code.user_function import UserFunction
from runsets.edits.columns import Columns
from runsets.edits.mapping import inheriting, results
from runsets.edits.mapping.inheriting import Parent, StoredItems
from runsets.edits.slots import Slots
from runsets.edits.stream import Stream
from runsets.errors import UndeclaredInputError, abridged


@dataclasses.dataclass(frozen=True)
class Map:
    """The function gets each example decoded. Pictures that it leaves alone keep their bytes.

    Attributes:
      covered: The files and folders that the function may read; None for any.
    """

    function: UserFunction
    covered: tuple[str, ...] | None = None

    def apply(self, stream: Stream) -> Stream:
        given = slots.features(stream.slots, stream.original)
        found = results.Results({}, "Give it one type")
        watch = None if self.covered is None else Watch(self.covered)
        try:
            for key, example in stream.examples:
                with encoding.naming_the_example(key):
                    parent = _parent(stream.slots, given, example)
                    for result in results.call(self.function, parent.example, watch):
                        found.add(str(key), result, parent, None)
            _refuse_undeclared_files(watch)
            features = found.features()
        except BaseException:
            found.close()
            raise
        stream.warnings.extend(found.warnings)
        examples = _examples(found, features)
        return dataclasses.replace(
            stream, slots=slots.of(features), examples=examples, original=features
        )


def _refuse_undeclared_files(watch: Watch | None) -> None:
    paths = watch.paths() if watch else []
    if paths:
        raise UndeclaredInputError(
            f"The function of --map reads {abridged(paths, 3)}, in which a change would go "
            "unnoticed. Name such files, or their folder, with `--depends PATH`, or state a "
            "`--code-version`."
        )


def _parent(given: Slots, features: schema.Features, example: Columns) -> Parent:
    values = [(slot.keys, columns.decoded(slot, example[path])) for path, slot in given.items()]
    fields = {path: slot.field for path, slot in given.items()}
    return Parent(nest(values), features, fields, functools.partial(_stored, given, example))


def _stored(given: Slots, example: Columns, path: str) -> StoredItems | None:
    slot = given[path]
    if not inheriting.can_pass_through(slot.field):
        return None
    items = columns.items(slot, example[path])
    blobs = []
    for item in items if slot.axes else [items]:
        data = columns.stored_bytes(slot, item)
        if data is None:
            return None
        blobs.append(data)
    return StoredItems(slot.field, blobs)


def _examples(found: results.Results, features: schema.Features) -> Iterator[tuple[str, Columns]]:
    with found:
        for key, example, _ in found.examples(features):
            with encoding.naming_the_example(key):
                flat = encoding.columns_of(features, example)
            yield key, flat

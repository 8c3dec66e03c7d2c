"""What a release stored keeps opening, and is not converted again.

tests/store/test_formats.py does the same for every layout and file format, with one simple kind.
"""

import dataclasses
import functools
import lzma
import pathlib
import shutil
import sys

import pytest

import runsets
import stored_data
from projects import ROOT, records, statuses, tree
from runsets import schema
from runsets.codecs import example_parsing
from stored_data import QUIETLY, RELEASES, value_digests

ARCHIVES = {path.name: path / "stored.tar.xz" for path in sorted(RELEASES.iterdir())}
CONTENTS = {name: stored_data.read_contents(archive) for name, archive in ARCHIVES.items()}

every_release = pytest.mark.parametrize("release", ARCHIVES)
every_dataset = pytest.mark.parametrize(
    ("release", "name"), [(each, name) for each in CONTENTS for name in CONTENTS[each]["values"]]
)
BUILDS = [(each, name) for each in CONTENTS for name in CONTENTS[each]["builds"]]
FIRST = "39bd6a6"
# The first release stored the vectors in RLDS steps as bytes, which no trainer could read.
CORRECTED = [
    (release, name)
    for release, name in BUILDS
    if release == FIRST and CONTENTS[release]["builds"][name]["settings"]["options"].get("steps")
]
every_kind = pytest.mark.parametrize(
    ("release", "name"), [each for each in BUILDS if each not in CORRECTED]
)


@dataclasses.dataclass(frozen=True)
class Stored:
    """A release's unpacked archive. Tests change only copies of its data directory."""

    folder: pathlib.Path
    contents: dict

    @property
    def data_dir(self):
        return self.folder / "data"

    @property
    def has_this_bytecode(self):
        """Whether a function has the same identity here as it had for the release."""
        return self.contents["bytecode"] == sys.implementation.cache_tag

    def copy_data_dir(self, tmp_path):
        return shutil.copytree(self.data_dir, tmp_path / "data")

    def source(self, name, folder="sources"):
        return self.folder / folder / self.contents["builds"][name]["source"]

    def settings(self, name):
        return self.contents["builds"][name]["settings"]


@pytest.fixture(scope="module")
def unpack(tmp_path_factory):
    @functools.cache
    def unpack_once(release):
        folder = tmp_path_factory.mktemp("release")
        stored_data.unpack(ARCHIVES[release], folder)
        return Stored(folder, CONTENTS[release])

    return unpack_once


@pytest.fixture
def stored(unpack, release):
    return unpack(release)


def runs_of(name, data_dir):
    runs = runsets.info(name, data_dir=data_dir).runs
    return [(run["name"], run["builder"], run["uuid"], run["split"]) for run in runs]


def is_compressed(field):
    return isinstance(field.leaf, schema.Image) or getattr(field.leaf, "encoding", "") == "zlib"


def as_bytes(values):
    return [value if isinstance(value, bytes) else value.tobytes() for value in values]


def uncompressed_bytes(name, data_dir):
    """Returns each run's records. Of one with compressed fields, it returns the other fields.

    What a compressor writes may change with its version.
    """
    fields = schema.fields(runsets.open(name, data_dir=data_dir).features).values()
    compressed = tuple(f"{field.path}/" for field in fields if is_compressed(field))

    def other_fields(record):
        places = example_parsing.scan(record)
        keys = [key for key in places if not f"{key}/".startswith(compressed)]
        return [(key, as_bytes(example_parsing.values(record, places[key]))) for key in keys]

    found = records(runsets.info(name, data_dir=data_dir).path)
    if not compressed:
        return found
    return {run: list(map(other_fields, found[run])) for run in found}


def without_pixels(digests, view):
    """Leaves pictures their dtype and shape, since lossy video decodes differently by processor."""
    fields = schema.fields(view.features).values()
    pictures = {f"/{field.path}" for field in fields if isinstance(field.leaf, schema.Image)}
    return [
        {path: text.rpartition(" ")[0] if path in pictures else text for path, text in each.items()}
        for each in digests
    ]


def assert_converted_alike(name, stored, data_dir):
    assert runs_of(name, data_dir) == runs_of(name, stored.data_dir)
    view = runsets.open(name, data_dir=data_dir)
    assert view.features == runsets.open(name, data_dir=stored.data_dir).features
    found, recorded = value_digests(view), stored.contents["values"][name]
    if name in stored.contents["builds"] and any(stored.source(name).rglob("*.mp4")):
        found, recorded = without_pixels(found, view), without_pixels(recorded, view)
    assert found == recorded
    assert uncompressed_bytes(name, data_dir) == uncompressed_bytes(name, stored.data_dir)


@every_dataset
def test_it_verifies_and_gives_the_same_values(stored, name):
    assert runsets.verify(name, deep=True, data_dir=stored.data_dir, **QUIETLY).ok
    view = runsets.open(name, data_dir=stored.data_dir)
    assert value_digests(view) == stored.contents["values"][name]


@every_kind
def test_a_build_converts_only_a_new_run(stored, name, tmp_path):
    data_dir = stored.copy_data_dir(tmp_path)
    build = functools.partial(runsets.build, name=name, data_dir=data_dir, **QUIETLY)
    result = build(stored.source(name))
    assert list(statuses(result).values()) == ["reused", "reused"] and not result.published
    result = build(stored.source(name, "extended_sources"))
    assert sorted(statuses(result).values()) == ["built", "reused", "reused"] and result.published
    assert runsets.verify(name, deep=True, data_dir=data_dir, **QUIETLY).ok
    result = build(stored.source(name), name="another", **stored.settings(name))
    assert list(statuses(result).values()) == ["reused", "reused"]


@every_kind
def test_a_fresh_build_gives_the_same_uuids_values_and_bytes(stored, name, tmp_path):
    settings = stored.settings(name)
    runsets.build(stored.source(name), name=name, data_dir=tmp_path, **settings, **QUIETLY)
    assert_converted_alike(name, stored, tmp_path)


# Later releases use ISA-L, whose bytes may differ by processor.
@pytest.mark.parametrize("release", [FIRST])
def test_a_lost_render_is_repaired_in_place_with_the_compressor_that_wrote_it(stored, tmp_path):
    data_dir = stored.copy_data_dir(tmp_path)
    path = runsets.build(stored.source("kubric"), name="kubric", data_dir=data_dir, **QUIETLY).path
    before = tree(path)
    shutil.rmtree(data_dir / "kubric_run")
    next(pathlib.Path(path).glob("*.tfrecord-*")).unlink()
    found = runsets.verify("kubric", repair=True, data_dir=data_dir, **QUIETLY)
    assert found.ok and not found.successor
    assert tree(path) == before


@pytest.mark.parametrize(("release", "name"), CORRECTED)
def test_a_corrected_dataset_is_converted_again_to_the_same_values(stored, name, tmp_path):
    data_dir = stored.copy_data_dir(tmp_path)
    result = runsets.build(stored.source(name), name=name, data_dir=data_dir, **QUIETLY)
    assert list(statuses(result).values()) == ["built", "built"] and result.published
    found = value_digests(runsets.open(name, data_dir=data_dir))
    for example, before in zip(found, stored.contents["values"][name], strict=True):
        assert example | {"/origin/uuid": ""} == before | {"/origin/uuid": ""}


@every_release
def test_a_written_dataset_takes_only_a_new_run(stored, tmp_path):
    data_dir = stored.copy_data_dir(tmp_path)
    assert not stored_data.write_notes(data_dir, "first").published
    result = stored_data.write_notes(data_dir, "second", start=3)
    assert statuses(result) == {"first": "reused", "second": "built"}
    assert sorted(runsets.open("written", data_dir=data_dir)["number"]) == list(range(6))


@every_release
def test_a_derived_dataset_is_derived_again_only_under_another_python(stored, tmp_path):
    data_dir = stored.copy_data_dir(tmp_path)
    stored_data.write_notes(data_dir, "second", start=3)
    result = stored_data.derive_doubles(data_dir)
    assert statuses(result)["second"] == "built"
    if stored.has_this_bytecode:
        assert statuses(result)["first"] == "reused"
    assert sorted(runsets.open("derived", data_dir=data_dir)["number"]) == list(range(0, 12, 2))


@every_release
def test_writing_and_deriving_afresh_gives_the_same_uuids_values_and_bytes(stored, tmp_path):
    stored_data.write_notes(tmp_path, "first")
    assert_converted_alike("written", stored, tmp_path)
    if not stored.has_this_bytecode:
        pytest.skip(f"The derived UUIDs hold only for {stored.contents['bytecode']}'s bytecode")
    stored_data.derive_doubles(tmp_path)
    assert_converted_alike("derived", stored, tmp_path)


@every_release
def test_pickled_views_load_with_the_same_names_and_values(stored):
    views = stored_data.load_views(stored.folder)
    found = {name: [repr(view), value_digests(view)] for name, view in views.items()}
    assert found == stored.contents["views"]


@every_release
def test_the_archive_names_no_folder_that_it_was_made_in(release):
    unpacked = lzma.decompress(ARCHIVES[release].read_bytes())
    assert b"/tmp/" not in unpacked and bytes(ROOT / "tests") not in unpacked

"""A snapshot as Croissant 1.1 JSON-LD, with its context inline so that it needs no network."""

import hashlib
import urllib.parse
from typing import TypeAlias

from runsets import schema
from runsets.errors import count
from runsets.fs import files, markers
from runsets.store import layout
from runsets.store.manifest import Manifest
from runsets.store.snapshot import Snapshot

_Node: TypeAlias = dict[str, object]

_TERMS = (
    "arrayShape citeAs column containedIn equivalentProperty extract field fileObject "
    "fileProperty fileSet format includes isArray isLiveDataset jsonPath key md5 parentField "
    "path recordSet references regex repeated replace samplingRate separator source subField "
    "transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "name": {"@container": "@language"},
    "description": {"@container": "@language"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}
_TYPES = {"bool": "sc:Boolean", "string": "sc:Text"}


def describe(snapshot: Snapshot, *, license: str, url: str, citation: str) -> _Node:
    manifest = snapshot.manifest
    examples = count(sum(manifest.splits.values()), "example")
    summary = f"{examples} from {count(len(manifest.runs), 'run')}, as {manifest.dataset} in TFDS."
    optional = {"license": license, "url": url, "citeAs": citation}
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": manifest.name,
        "description": manifest.settings.published_about().description or summary,
        "version": f"{manifest.version}.0.0",
        "datePublished": manifest.created,
        **{key: value for key, value in optional.items() if value},
        "distribution": [_manifest_file(snapshot, url), _shards(manifest)],
        "recordSet": [_splits(manifest), _examples(snapshot)],
    }


def _node(kind: str, identifier: str, **properties: object) -> _Node:
    return {"@type": f"cr:{kind}", "@id": identifier, "name": identifier, **properties}


def _manifest_file(snapshot: Snapshot, url: str) -> _Node:
    data = files.read(f"{snapshot.path}/{markers.MANIFEST}")
    return _node(
        "FileObject",
        markers.MANIFEST,
        description="Each run with its split, and each shard with its checksum.",
        contentUrl=f"{url.rstrip('/')}/{markers.MANIFEST}" if url else markers.MANIFEST,
        contentSize=f"{len(data)} B",
        encodingFormat="application/json",
        sha256=hashlib.sha256(data).hexdigest(),
    )


def _shards(manifest: Manifest) -> _Node:
    file_format = manifest.settings.file_format
    return _node(
        "FileSet",
        "shards",
        description=f"Serialized tf.Examples in {file_format} files, beside {markers.MANIFEST}.",
        encodingFormat=f"application/x-{file_format.replace('_', '-')}",
        includes=f"{layout.MASTER}-*.{file_format}-*-of-*",
    )


def _splits(manifest: Manifest) -> _Node:
    columns = {"splits/name": "sc:Text", "splits/examples": "sc:Integer"}
    return _node(
        "RecordSet",
        "splits",
        dataType="cr:Split",
        key={"@id": "splits/name"},
        field=[_node("Field", name, dataType=kind) for name, kind in columns.items()],
        data=[dict(zip(columns, row, strict=True)) for row in manifest.splits.items()],
    )


def _examples(snapshot: Snapshot) -> _Node:
    fields = schema.fields(snapshot.features)
    name = "split"
    while name in fields:
        name += "_"
    pattern = rf"^{layout.MASTER}-(.+)\.{snapshot.manifest.settings.file_format}-\d+-of-\d+$"
    split = _node(
        "Field",
        f"records/{name}",
        dataType="sc:Text",
        references={"field": {"@id": "splits/name"}},
        source=_source({"fileProperty": "filename"}) | {"transform": {"regex": pattern}},
    )
    return _node("RecordSet", "records", field=[split, *map(_field, fields.values())])


def _field(field: schema.Field) -> _Node:
    description = field.describe()
    if isinstance(field.leaf, schema.Label) and field.leaf.names:
        description += ": an index into " + ", ".join(field.leaf.names)
    node = _node(
        "Field",
        "records/" + urllib.parse.quote(field.path),
        description=description,
        dataType=_data_type(field.leaf),
        source=_source({"column": field.path}),
    )
    shape = field.lengths if isinstance(field.leaf, schema.Image) else field.shape
    if shape:
        node["isArray"] = True
        node["arrayShape"] = ",".join(str(-1 if size is None else size) for size in shape)
    return node


def _data_type(leaf: schema.Leaf) -> str:
    if isinstance(leaf, schema.Image):
        return "sc:ImageObject"
    if leaf.dtype in _TYPES:
        return _TYPES[leaf.dtype]
    return "cr:" + leaf.dtype.capitalize().replace("Uint", "UInt")


def _source(extract: dict[str, str]) -> _Node:
    return {"fileSet": {"@id": "shards"}, "extract": extract}

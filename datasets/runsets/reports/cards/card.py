"""The dataset card: a snapshot described for people in Markdown, and for programs in Croissant."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from runsets import schema
from runsets.errors import UsageError
from runsets.fs import files
from runsets.reports import history, load_lines, outline, output_file, templating
from runsets.reports.cards import croissant
from runsets.store import dataset as datasets
from runsets.store.snapshot import Snapshot

_MARKDOWN_SUFFIXES, _JSON_SUFFIXES = (".md", ".markdown"), (".json", ".jsonld")


@dataclasses.dataclass(frozen=True)
class Card:
    """A snapshot's description. It names no path of a source, so it can be published.

    Attributes:
      dataset: The snapshot, such as `runset/scenes:2.0.0`.
      markdown: The card for people. A notebook shows it inline.
      croissant: JSON-LD, as plain values.
      path: The file that was written, if any.
    """

    dataset: str
    markdown: str = dataclasses.field(repr=False)
    croissant: dict[str, Any] = dataclasses.field(repr=False)
    path: str | None = None

    def _repr_markdown_(self) -> str:
        return self.markdown


def card(
    dataset: files.PathLike,
    *,
    output: files.PathLike | None = None,
    license: str | None = None,
    url: str | None = None,
    citation: str | None = None,
    data_dir: files.PathLike | None = None,
) -> Card:
    """Returns the card of a snapshot. No example is read.

    Example:
      runsets.card("scenes", license="CC-BY-4.0", output="README.md")

    Args:
      dataset: A name such as `scenes` or `scenes:2.0.0`, or a snapshot's path.
      output: A file to write: Markdown if it ends in .md, Croissant if in .json or .jsonld.
      license: The data's licence, as a name or a URL. By default that key of its metadata.
      url: Where the snapshot's folder is published. By default that key of its metadata.
      citation: How to cite the data. By default that key of its metadata.
      data_dir: Where a name is looked up. By default TFDS's data directory.
    """
    path = None if output is None else output_file.target(output)
    if path and not path.lower().endswith(_MARKDOWN_SUFFIXES + _JSON_SUFFIXES):
        raise UsageError(f"--output: found {path}, expected a name ending in .md or .json.")
    snapshot = datasets.resolve(dataset, data_dir)
    values = _values(snapshot, data_dir, license=license, url=url, citation=citation)
    markdown = templating.render("card.md", **values)
    json_ld = croissant.describe(
        snapshot, license=values["license"], url=values["url"], citation=values["citation"]
    )
    if path and path.lower().endswith(_JSON_SUFFIXES):
        output_file.write(path, json.dumps(json_ld, indent=2) + "\n")
    elif path:
        output_file.write(path, markdown)
    return Card(dataset=snapshot.manifest.dataset, markdown=markdown, croissant=json_ld, path=path)


def of_export(
    snapshot: Snapshot,
    data_dir: str,
    *,
    format: str,
    splits: Sequence[outline.Split],
    load: str,
    stored_as: Mapping[str, str],
) -> str:
    """Returns the card of an export, which has its own splits, load line and form of each field."""
    values = _values(snapshot, data_dir)
    # The URL in the metadata is that of the snapshot's folder.
    values.update(format=format, splits=splits, load=load, stored_as=stored_as, url="")
    return templating.render("export_card.md", **values)


def _values(
    snapshot: Snapshot,
    data_dir: files.PathLike | None,
    *,
    license: str | None = None,
    url: str | None = None,
    citation: str | None = None,
) -> dict[str, Any]:
    """Returns what the templates are filled with."""
    manifest = snapshot.manifest
    metadata = dict(manifest.settings.metadata)
    about = manifest.settings.about
    license = _take_text(metadata, "license", given=license) or about.license
    url = _take_text(metadata, "url", given=url)
    citation = _take_text(metadata, "citation", given=citation) or about.citation
    splits = outline.splits(manifest)
    file_format = manifest.settings.file_format
    return {
        "manifest": manifest,
        "splits": splits,
        "load": load_lines.by_name(manifest.dataset, splits[0].name, file_format=file_format),
        "fields": schema.fields(snapshot.features),
        "settings": outline.settings(manifest),
        "history": history.releases(datasets.home(snapshot, data_dir), snapshot),
        "metadata": outline.metadata_text(metadata),
        "plain": _plain,
        "code": _code,
        "block": _block,
        "license": license,
        "url": url,
        "citation": citation,
    }


def _take_text(metadata: dict[str, object], key: str, *, given: str | None) -> str:
    """Returns `given`, or else the metadata's text for a key. That text leaves the metadata."""
    stored = metadata.get(key)
    if not isinstance(stored, str):
        return given or ""
    del metadata[key]
    return given or stored


def _plain(text: str) -> str:
    """Returns text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def _code(text: str) -> str:
    """Returns text as inline code that is safe in a table."""
    fence = _fence(text, 1)
    text = " ".join(text.split()).replace("|", r"\|")
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _block(text: str, language: str = "") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _fence(text: str, least: int) -> str:
    """Returns at least `least` backticks, and more than the text has in a row."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(least, longest + 1)

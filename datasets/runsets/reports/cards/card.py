"""The dataset card: a snapshot described for people in Markdown, and for programs in Croissant."""

import dataclasses
import json
import re
from typing import Any

from runsets import schema
from runsets.errors import UsageError
from runsets.fs import files
from runsets.reports import outline, output_file, templating
from runsets.reports.cards import croissant
from runsets.store import dataset as datasets

_MARKDOWN_SUFFIXES, _JSON_SUFFIXES = (".md", ".markdown"), (".json", ".jsonld")


@dataclasses.dataclass(frozen=True)
class Card:
    """A snapshot's description. It names no path of a source, so it can be published.

    Attributes:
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
    """Returns the card of a snapshot, given as `scenes` or its path. No example is read.

    Args:
      output: A file to write: Markdown if it ends in .md, Croissant if in .json or .jsonld.
      license: Like `url` and `citation`, by default that key of the dataset's metadata.
      url: Where the snapshot's folder is published.
    """
    path = None if output is None else output_file.target(output)
    if path and not path.lower().endswith(_MARKDOWN_SUFFIXES + _JSON_SUFFIXES):
        raise UsageError(f"--output: found {path}, expected a name ending in .md or .json.")
    snapshot = datasets.resolve(dataset, data_dir)
    manifest = snapshot.manifest
    metadata, given = dict(manifest.settings.metadata), {}
    for key, value in {"license": license, "url": url, "citation": citation}.items():
        stored = metadata.pop(key) if isinstance(metadata.get(key), str) else ""
        given[key] = value or stored
    markdown = templating.render(
        "card.md",
        manifest=manifest,
        splits=outline.splits(manifest),
        fields=schema.fields(snapshot.features),
        settings=outline.settings(manifest),
        history=outline.history(datasets.home(snapshot, data_dir), snapshot),
        metadata=json.dumps(metadata, indent=2, ensure_ascii=False) if metadata else "",
        plain=_plain,
        code=_code,
        block=_block,
        **given,
    )
    linked = croissant.describe(snapshot, **given)
    if path:
        as_json = path.lower().endswith(_JSON_SUFFIXES)
        output_file.write(path, json.dumps(linked, indent=2) + "\n" if as_json else markdown)
    return Card(manifest.dataset, markdown, linked, path)


def _plain(text: str) -> str:
    """Returns text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def _code(text: str) -> str:
    """Returns text as inline code that is safe in a table."""
    text, fence = " ".join(text.split()).replace("|", r"\|"), _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _block(text: str, language: str = "") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(ticks) + 1 for ticks in re.findall("`+", text))])

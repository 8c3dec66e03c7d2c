"""The files that describe a snapshot: its manifest, and those that TFDS reads."""

import dataclasses

from runsets.features import portability
from runsets.fs import documents, markers
from runsets.fs.filesystem import Stage
from runsets.store import layout, tfds_files
from runsets.store.about import SIGNATURE
from runsets.store.manifest import Manifest


def describe(stage: Stage, content: Manifest) -> None:
    """Writes a snapshot's manifest and TFDS's files."""
    for name, data in descriptions(content).items():
        stage.write(name, data)
    with open(stage.local_path(markers.MANIFEST), "xb") as file:
        file.writelines(documents.to_blocks(content, version=content.format_version))


def descriptions(content: Manifest) -> dict[str, bytes]:
    """Returns the files that describe a snapshot to TFDS, which follow from its manifest."""
    settings = content.settings
    about = settings.published_about()
    description = about.description or f"{len(content.runs)} runs, joined{SIGNATURE}"
    features = {**content.features, "features": portability.portable(content.features["features"])}
    return tfds_files.contents(
        builder=layout.MASTER,
        config=content.name,
        version=f"{content.version}.0.0",
        file_format=settings.file_format,
        features=tfds_files.feature_files(features),
        splits=content.shards,
        about=dataclasses.replace(about, description=description),
        metadata=settings.metadata,
    )

"""What a job needs on Dataflow: checks before anything is paid for, and this package."""

import base64
import functools
import hashlib
import importlib.util
import os
import pathlib
import re
import tempfile
import zipfile
from importlib import metadata
from typing import Any

from apache_beam.options import pipeline_options

from runsets.errors import UsageError, abridged
from runsets.fs import files, waiting

_EXAMPLES = {"project": "my-project", "region": "us-central1", "temp_location": "gs://BUCKET/tmp"}
_WAYMO = "gs://waymo_open_dataset"
_WHEEL = "Wheel-Version: 1.0\nGenerator: runsets\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def check_options(options: Any) -> None:
    """Raises UsageError unless the job says where to run. Beam would guess, or make a bucket."""
    cloud = options.view_as(pipeline_options.GoogleCloudOptions)
    missing = [key for key in _EXAMPLES if not getattr(cloud, key)]
    if missing:
        flags = " ".join(f"--beam-option {key}={_EXAMPLES[key]}" for key in missing)
        raise UsageError(f"Dataflow needs the Beam options {abridged(missing)}, as in `{flags}`.")
    for key in ("temp_location", "staging_location"):
        path = getattr(cloud, key)
        if path and not (path.startswith("gs://") and "/" in path[len("gs://") :].strip("/")):
            raise UsageError(f"Beam option {key}: found {path}, expected gs://BUCKET/FOLDER.")
    try:
        importlib.import_module("apache_beam.runners.dataflow.internal.apiclient")
    except ImportError as error:
        raise UsageError("Dataflow needs `pip install 'apache-beam[gcp]'`.") from error


def check_visible(what: str, path: str, options: Any) -> None:
    """Raises UsageError if Dataflow's workers cannot reach a path."""
    if not files.is_url(path):
        raise UsageError(
            f"Dataflow's workers cannot see the {what} {path}, which is on this machine. "
            "Give a bucket URL, such as gs://BUCKET/FOLDER, or use another --runner."
        )
    if not path.startswith("gs://") and not _installs_more(options):
        raise UsageError(
            f"Dataflow's workers have neither the client nor the credentials for the {what} "
            f"{path}. Copy it to GCS, use another --runner, or give them both in an image with "
            "--beam-option sdk_container_image=IMAGE."
        )
    if path.startswith(_WAYMO):
        waiting.LOGGER.warning(
            "Waymo lets your own account read %s, but may refuse a service account. %s",
            path,
            whose_access(options),
        )


def whose_access(options: Any) -> str:
    account = options.view_as(pipeline_options.GoogleCloudOptions).service_account_email
    return (
        f"Dataflow's workers act as {account or 'the default service account of the project'}, "
        "not as you. Give that access, or copy the runs into a bucket of your own."
    )


def _installs_more(options: Any) -> bool:
    """Returns whether the user adds software to the workers, and so perhaps credentials."""
    setup = options.view_as(pipeline_options.SetupOptions)
    image = options.view_as(pipeline_options.WorkerOptions).sdk_container_image
    packages = [path for path in setup.extra_packages or () if not _is_runsets(path)]
    return bool(image or setup.setup_file or setup.requirements_file or packages)


def _is_runsets(path: str) -> bool:
    return bool(re.match(r"runsets-\d", os.path.basename(path)))


def ship_package(options: Any) -> None:
    """Makes the workers install the very code that runs here, unless the options name a copy."""
    setup = options.view_as(pipeline_options.SetupOptions)
    given = setup.extra_packages or []
    if not any(map(_is_runsets, given)):
        # First, since the others may depend on it.
        setup.extra_packages = [_wheel(), *given]
    if not importlib.util.find_spec("pip"):  # Beam would run `pip freeze`, and complain.
        debug = options.view_as(pipeline_options.DebugOptions)
        debug.add_experiment("disable_logging_submission_environment")


def describe(job: Any) -> str:
    """Returns an account of a job that was translated and not submitted."""
    staged = abridged(staged_files(job))
    return (
        f"Dataflow: the job was translated and not submitted. Its graph has "
        f"{job.proto_pipeline.ByteSize():,} bytes, and it stages {staged}."
    )


def staged_files(job: Any) -> dict[str, str]:
    """Returns the local path of each file that a job sends to its workers, by name."""
    from apache_beam.portability.api import beam_runner_api_pb2 as api

    return {
        api.ArtifactStagingToRolePayload.FromString(file.role_payload).staged_name: (
            api.ArtifactFilePayload.FromString(file.type_payload).path
        )
        for environment in job.proto_pipeline.components.environments.values()
        for file in environment.dependencies
    }


def console_url(options: Any, job_id: str) -> str:
    cloud = options.view_as(pipeline_options.GoogleCloudOptions)
    page = f"dataflow/jobs/{cloud.region}/{job_id}?project={cloud.project}"
    return f"https://console.cloud.google.com/{page}"


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Returns a folder that lasts until exit, since a user's pipeline may be submitted any time."""
    return tempfile.TemporaryDirectory(prefix="runsets-")


@functools.cache
def _wheel() -> str:
    """Returns a wheel made of the imported package's files, which needs no checkout or network."""
    installed = metadata.distribution("runsets")
    stem = f"runsets-{installed.version}"
    package = pathlib.Path(__file__).parents[2]
    contents = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and "__pycache__" not in path.relative_to(package).parts
    }
    texts = {
        # An editable install may be found by its egg-info, where the file has another name.
        "METADATA": installed.read_text("METADATA") or installed.read_text("PKG-INFO") or "",
        "entry_points.txt": installed.read_text("entry_points.txt") or "",
        "WHEEL": _WHEEL,
    }
    contents |= {f"{stem}.dist-info/{name}": text.encode() for name, text in texts.items()}
    record = f"{stem}.dist-info/RECORD"
    rows = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in contents.items()]
    contents[record] = "".join([*rows, f"{record},,\n"]).encode()
    path = f"{_scratch().name}/{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return path


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")

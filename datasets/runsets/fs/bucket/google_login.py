"""Whether this machine has credentials for Google Cloud, judged without the network.

Where it has none, gcsfs would spend up to half a minute in each process asking for them.
"""

import contextlib
import os
import pathlib

_VARIABLES = (
    "GOOGLE_APPLICATION_CREDENTIALS",
    # These mean a metadata server: one that is named, or that of Cloud Run, App Engine or Colab.
    "GCE_METADATA_HOST",
    "GCE_METADATA_ROOT",
    "GCE_METADATA_IP",
    "K_SERVICE",
    "CLOUD_RUN_JOB",
    "GAE_ENV",
    "COLAB_RELEASE_TAG",
)
# Compute Engine, and so Dataflow and GKE, give this as "Google Compute Engine".
_PRODUCT_NAME = pathlib.Path("/sys/class/dmi/id/product_name")


def may_exist() -> bool:
    if os.name == "nt" or any(map(os.environ.get, _VARIABLES)):
        return True
    gcloud = os.environ.get("CLOUDSDK_CONFIG") or "~/.config/gcloud"
    saved = (f"{gcloud}/application_default_credentials.json", "~/.gcs_tokens")
    if any(os.path.exists(os.path.expanduser(path)) for path in saved):
        return True
    with contextlib.suppress(OSError):
        return _PRODUCT_NAME.read_bytes().startswith(b"Google")
    return False

#!/usr/bin/env bash
# Runs `runsets build` on Dataflow.
#
#   PROJECT=my-project REGION=us-central1 TEMP_LOCATION=gs://BUCKET/tmp \
#     scripts/dataflow.sh gs://BUCKET/renders --name scenes --data-dir gs://BUCKET/data
#
# The arguments are those of `runsets build`. Further variables:
#   IMAGE         the workers' image; without it, each worker installs the dependencies at start
#   BUILD_IMAGE   if 1, first builds IMAGE from scripts/Dockerfile and pushes it
#   REQUIREMENTS  more packages for that image, such as a reader of your own
#   PYTHON        the interpreter that has runsets (default: python)
set -euo pipefail

: "${PROJECT:?Set it to the Google Cloud project}"
: "${REGION:?Set it to a Dataflow region, such as us-central1}"
: "${TEMP_LOCATION:?Set it to gs://BUCKET/FOLDER}"
python=${PYTHON:-python}

version() {
  "$python" -c 'import sys, importlib.metadata as m; print(m.version(sys.argv[1]))' "$1"
}

if [[ ${BUILD_IMAGE:-} == 1 ]]; then
  : "${IMAGE:?Set it to the name under which the image is pushed}"
  root=$(cd "$(dirname "$0")/.." && pwd)
  python_version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
  beam_version=$(version apache-beam)
  pins="imagecodecs==$(version imagecodecs) isal==$(version isal) cloudpickle==$(version cloudpickle)"
  docker build --platform linux/amd64 --file "$root/scripts/Dockerfile" --tag "$IMAGE" \
    --build-arg "PYTHON_VERSION=$python_version" \
    --build-arg "BEAM_VERSION=$beam_version" \
    --build-arg "REQUIREMENTS=$pins ${REQUIREMENTS:-}" \
    "$root" >&2
  docker push "$IMAGE" >&2
fi

options=(
  --runner DataflowRunner
  --beam-option "project=$PROJECT"
  --beam-option "region=$REGION"
  --beam-option "temp_location=$TEMP_LOCATION"
)
if [[ -n ${IMAGE:-} ]]; then
  options+=(--beam-option "sdk_container_image=$IMAGE" --beam-option sdk_location=container)
fi
exec "$python" -m runsets build "${options[@]}" "$@"

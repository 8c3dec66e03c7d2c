#!/usr/bin/env bash
# Installs the committed package away from the checkout, in each way that docs/install.md gives,
# and does the main job with each. Run scripts/test.sh first: it installs uv.
# The arguments choose among: plain old colab light. By default all are checked.
# RUNSETS_NEWEST_PYTHON names another interpreter for `plain`, which gets the newest libraries.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
python="$root/.venv/bin/python"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"
uv() { "$root/.venv/bin/uv" --quiet "$@"; }
unset PYTHONDONTWRITEBYTECODE PYTHONPATH
export EPATH_USE_TF=0 NO_GCE_CHECK=true TF_CPP_MIN_LOG_LEVEL=2 CUDA_VISIBLE_DEVICES=-1
export FSSPEC_GCS_TOKEN=anon FSSPEC_GS_TOKEN=anon GCSFS_NO_TELEMETRY=1
export GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT=false STORAGE_EMULATOR_HOST=http://127.0.0.1:9

git clone --quiet "$root" clone
cp -r clone/dummy_data renders
cp clone/{requirements-light.txt,tests/installs/main_job.py,scripts/examples/throws_builder.py} .
uv build --wheel --python "$python" --out-dir dist clone
rm -rf clone
wheel="$(echo "$work"/dist/runsets-*.whl)"

# Runs a command, and shows its output only if it fails.
quietly() { "$@" >log 2>&1 || { cat log; exit 1; }; }

plain() {
  uv pip install --python env "git+file://$root"
  quietly env/bin/python main_job.py --newest
}

# Installs the wheel into an environment that has these exact versions, which must stay.
beside() {
  uv pip install --python env "$@"
  uv pip install --python env "$wheel" "$@"
  quietly env/bin/python main_job.py "$@"
}

old() { beside tensorflow==2.15.0 tensorflow-datasets==4.9.3 tensorflow-metadata==1.14.0 numpy==1.26.4; }

colab() {
  beside tensorflow==2.20.0 tensorflow-datasets==4.9.9 tensorflow-metadata==1.17.3 numpy==2.0.2 \
    protobuf==5.29.6 fsspec==2025.3.0 datasets==4.0.0 duckdb==1.3.2 pyarrow==18.1.0 rich==13.9.4 \
    jiter==0.10.0 etils==1.13.0
}

# Each library is the oldest that is allowed, which keeps the floors true.
light() {
  uv pip install --python env --resolution lowest-direct --only-binary :all: -r requirements-light.txt
  uv pip install --python env --no-deps "$wheel"
  quietly env/bin/python main_job.py --light --oldest
}

[ $# -gt 0 ] || set -- plain old colab light
for way in "$@"; do
  rm -rf env data mp4 exr
  interpreter="$python"
  [ "$way" != plain ] || interpreter="${RUNSETS_NEWEST_PYTHON:-$python}"
  uv venv --python "$interpreter" env
  began=$SECONDS
  "$way"
  echo "The $way install does the main job on $(env/bin/python --version) ($((SECONDS - began)) s)."
done

#!/usr/bin/env bash
# Installs the package and its development tools into .venv, then runs the tests.
# With --quick first, it runs only those listed in tests/quick.txt. Other arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/python ] || python3 -m venv .venv
if ! cmp -s pyproject.toml .venv/installed.toml; then
  # pip follows the machine's own settings, which may offer a small CPU build of PyTorch.
  # uv resolves the rest in seconds, where pip takes minutes.
  .venv/bin/python -m pip install --quiet uv "$(grep -o 'torch==[0-9.]*' pyproject.toml)"
  .venv/bin/uv pip install --quiet --python .venv --editable ".[dev]"
  cp pyproject.toml .venv/installed.toml
fi
if [ "${1:-}" = --quick ]; then
  set -- @tests/quick.txt "${@:2}"
elif ! cmp -s tests/trainers/requirements.txt .venv/trainers/installed.txt; then
  # The trainers' old TensorFlow cannot share an environment with ours.
  if .venv/bin/uv venv --quiet --allow-existing --no-python-downloads --python 3.11 .venv/trainers; then
    .venv/bin/uv pip install --quiet --python .venv/trainers -r tests/trainers/requirements.txt
    cp tests/trainers/requirements.txt .venv/trainers/installed.txt
  fi
fi
unset PYTHONDONTWRITEBYTECODE  # The tests start many interpreters.
PATH="$PWD/.venv/bin:$PATH" exec .venv/bin/python -m pytest --numprocesses auto --dist loadfile "$@"

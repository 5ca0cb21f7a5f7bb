#!/usr/bin/env bash
# Usage: test_pip_install.sh WHEEL|SOURCE_ARCHIVE|URL
# Installs the package into a new environment outside the checkout, and tests it there.
set -euo pipefail

tests=$(realpath "$(dirname "$0")/../tests/python")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
unset PYTHONPATH

"${PYTHON:-python3}" -m venv "$folder/env"
"$folder/env/bin/pip" install --quiet --disable-pip-version-check --no-compile "$1" pytest
cd "$folder"
env/bin/python -m pytest "$tests/installed"

#!/usr/bin/env bash
# Usage: from_conda_forge.sh FOLDER PACKAGE...
# Makes an environment of those packages. Fails unless micromamba, mamba or conda can.
set -euo pipefail

folder=$(realpath -m "$1")
shift
for tool in micromamba mamba conda; do
  command -v $tool >/dev/null || continue
  echo "Fetching $* from conda-forge into $folder with $tool"
  if $tool create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@"; then
    exit 0
  fi
done
exit 1

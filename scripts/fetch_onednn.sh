#!/usr/bin/env bash
# Usage: fetch_onednn.sh FOLDER
# Puts conda-forge's newest oneDNN, built on OpenMP, into FOLDER unless it is there. The benchmark
# also runs without it, so failing to get it is no error.
set -euo pipefail

folder=$(realpath -m "$1")
package='onednn=*=omp*'
[[ ! -e $folder/lib/cmake/dnnl/dnnl-config.cmake ]] || exit 0

for tool in micromamba mamba conda; do
  command -v $tool >/dev/null || continue
  echo "Fetching $package from conda-forge into $1 with $tool"
  if $tool create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$package"; then
    exit 0
  fi
done
cat >&2 <<EOF
oneDNN was not fetched, so dnnl_ops will be timed alone. To compare the two, either put a working
micromamba, mamba or conda on the PATH, or name the prefix of a oneDNN 3 that was built on OpenMP:
  make bench ONEDNN=/its/prefix
EOF

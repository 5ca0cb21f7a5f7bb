#!/usr/bin/env bash
# Usage: fetch_onednn.sh FOLDER
# Puts conda-forge's newest oneDNN, built on OpenMP, into FOLDER unless it is there. The benchmark
# also runs without it, so failing to get it is no error.
set -euo pipefail

[[ ! -e $1/lib/cmake/dnnl/dnnl-config.cmake ]] || exit 0
if "$(dirname "$0")/from_conda_forge.sh" "$1" 'onednn=*=omp*'; then exit 0; fi
cat >&2 <<EOF
oneDNN was not fetched, so dnnl_ops will be timed alone. To compare the two, either put a working
micromamba, mamba or conda on the PATH, or name the prefix of a oneDNN 3 that was built on OpenMP:
  make bench ONEDNN=/its/prefix
EOF

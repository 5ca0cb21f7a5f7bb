#!/usr/bin/env bash
# Usage: prepare.sh FOLDER
# Makes what is missing of two Python environments and the exported networks, all in FOLDER.
set -euo pipefail

here=$(dirname "$0")
folder=$(realpath -m "$1")

# environment NAME CONDA_PACKAGES PIP_PACKAGE...
environment() {
  local prefix=$folder/$1 tool packages
  [[ ! -e $prefix/ready ]] || return 0
  if ! tool=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "This needs micromamba, mamba or conda on the PATH, for a PyTorch without GPU libraries." >&2
    exit 1
  fi
  read -ra packages <<<"$2"
  "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    python=3.11 pip "${packages[@]}"
  "$prefix/bin/python" -m pip install --quiet --root-user-action ignore --no-deps "${@:3}"
  touch "$prefix/ready"
}

# Without its dependencies, OpenVINO lacks the package that would send telemetry.
environment python "pytorch-cpu torchvision timm transformers onnx python-flatbuffers" \
  onnx-ir onnxscript onnxruntime openvino
environment mxnet "numpy<1.24 requests python-graphviz" mxnet==1.9.1

"$folder/python/bin/python" "$here/export.py" "$folder/exported"
"$folder/mxnet/bin/python" "$here/export_mxnet.py" "$folder/exported"

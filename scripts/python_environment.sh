#!/usr/bin/env bash
# Usage: python_environment.sh torch|exporters|clients|llama|mxnet FOLDER
# Makes a Python environment in FOLDER unless it is ready, with the version of $PYTHON (python3).
# $TORCH_VERSION names another PyTorch than the usual one, for the tests of the backend alone.
set -euo pipefail

folder=$(realpath -m "$2")
python=${PYTHON:-python3}
usual_torch=2.13.0
[[ ! -e $folder/ready ]] || exit 0
version=$("$python" -c 'import sys; print(*sys.version_info[:2], sep=".")')

fail() {
  echo "$1" >&2
  exit 1
}
from_pypi() { "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "$@"; }
# PyPI's PyTorch would bring several GB of GPU libraries.
with_torch() {
  "$(dirname "$0")/from_conda_forge.sh" "$folder" "python=$version" pip transformers "$@" ||
    fail "This needs micromamba, mamba or conda on the PATH, and conda-forge's $1 for Python $version."
}

echo "Making the Python environment $folder"
export PIP_ROOT_USER_ACTION=ignore
case $1 in
  torch)
    if [[ -n ${TORCH_VERSION:-} ]]; then
      with_torch "pytorch-cpu==$TORCH_VERSION"
    else
      with_torch "pytorch-cpu==$usual_torch" torchvision
      # The conformance test lists this release's cases by name. ONNX Runtime is the reference
      # for its own operators.
      from_pypi 'onnx==1.24.*' 'onnxruntime==1.32.*'
    fi
    from_pypi expecttest pytest
    ;;
  exporters)
    with_torch "pytorch-cpu==$usual_torch" torchvision onnx timm python-flatbuffers
    # Without its dependencies, OpenVINO lacks the package that would send telemetry.
    from_pypi --no-deps onnx-ir onnxscript onnxruntime onnxruntime-genai gguf openvino silero-vad
    # Optimum needs an older transformers, so it gets an environment on top of this one.
    "$folder/bin/python" -m venv --system-site-packages "$folder/optimum"
    folder=$folder/optimum from_pypi 'optimum-onnx==0.1.*'
    ;;
  clients)
    "$python" -m venv "$folder"
    from_pypi 'onnxruntime==1.32.*' fastembed==0.10.0 magika==1.0.3 piper-tts==1.8.0 rapidocr==3.10.0
    ;;
  llama)
    # A peer for benchmarks. It is built here, since the binary packages leave out wide instructions.
    "$python" -m venv "$folder"
    CMAKE_ARGS='-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF' \
      from_pypi --no-binary llama-cpp-python --no-cache-dir llama-cpp-python==0.3.38
    ;;
  mxnet)
    ((${version#3.} <= 11)) ||
      fail "MXNet needs NumPy 1.23, and so Python 3.11 or older. Name one with PYTHON=python3.11."
    "$python" -m venv "$folder"
    from_pypi mxnet==1.9.1 'numpy<1.24' pytest
    ;;
  *) fail "python_environment.sh: unknown environment '$1'" ;;
esac
touch "$folder/ready"

#!/usr/bin/env bash
# Usage: prepare.sh FOLDER
# Makes what is missing of two Python environments and the exported networks, all in FOLDER.
set -euo pipefail

here=$(dirname "$0")
folder=$(realpath -m "$1")

"$here/../../scripts/python_environment.sh" exporters "$folder/python"
"$here/../../scripts/python_environment.sh" mxnet "$folder/mxnet"

"$folder/python/bin/python" "$here/export.py" "$folder/exported"
"$folder/mxnet/bin/python" "$here/export_mxnet.py" "$folder/exported"

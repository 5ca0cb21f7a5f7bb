"""Exports networks of MXNet's model zoo, with random weights, in the folders that export.py makes.

Usage: export_mxnet.py FOLDER. The outputs are MXNet's own.
"""

import shutil
import sys
from pathlib import Path

import mxnet as mx
import numpy as np

NETWORKS = ["resnet18_v1", "resnet18_v2", "mobilenetv2_0.5", "squeezenet1.1"]


def export(name: str, folder: Path) -> None:
    mx.random.seed(0)
    network = mx.gluon.model_zoo.vision.get_model(name)
    network.initialize(mx.init.MSRAPrelu())
    network.hybridize()
    data = mx.nd.random.normal(shape=(2, 3, 224, 224))
    network(data)
    # Batch norms start out as the identity, which would hide a mistake in them.
    for key, parameter in network.collect_params().items():
        if key.endswith(("gamma", "running_var")):
            parameter.set_data(mx.nd.random.uniform(0.5, 1.5, parameter.shape))
        elif key.endswith(("beta", "running_mean", "bias")):
            parameter.set_data(mx.nd.random.normal(0, 0.1, parameter.shape))
    (folder / "2").mkdir(parents=True)
    np.save(folder / "2" / "input-data.npy", data.asnumpy())
    np.save(folder / "2" / "output-0.npy", network(data).asnumpy())
    network.export(str(folder / "model"))


def main() -> None:
    for name in NETWORKS:
        folder = Path(sys.argv[1]) / f"mxnet-{name}"
        if folder.exists():
            continue
        print(f"Exporting {folder.name}", flush=True)
        draft = folder.with_name(f".{folder.name}")
        shutil.rmtree(draft, ignore_errors=True)
        export(name, draft)
        draft.rename(folder)


if __name__ == "__main__":
    main()

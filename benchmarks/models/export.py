"""Exports well-known networks to ONNX, each with inputs and ONNX Runtime's outputs for them.

Usage: export.py FOLDER [PATTERN...], where patterns select models by name. A model that is already
there is left alone. FOLDER/NAME holds model.onnx, and a folder for each case with input-NAME.npy
and output-INDEX.npy.
"""

import fnmatch
import shutil
import sys
from pathlib import Path

import numpy as np

# Before ONNX Runtime, which would load a C++ library that is too old for it.
import onnx  # noqa: F401
import onnxruntime
from runtimes import onnxruntime_options
from zoo import quantized, speech, text, vision
from zoo.exporters import Cases

MODELS = vision.MODELS | text.MODELS | speech.MODELS | quantized.MODELS


def write_cases(model: Path, cases: Cases) -> None:
    """A case may offer inputs that the model does not take."""
    session = onnxruntime.InferenceSession(model, onnxruntime_options(model))
    for case, offered in cases.items():
        folder = model.with_name(case)
        folder.mkdir()
        inputs = {each.name: offered[each.name] for each in session.get_inputs()}
        for name, value in inputs.items():
            np.save(folder / f"input-{name}.npy", value)
        for index, output in enumerate(session.run(None, inputs)):
            np.save(folder / f"output-{index}.npy", output)


def export(name: str, root: Path) -> None:
    folder, model = root / name, MODELS[name]
    if folder.exists():
        return
    if model.source:
        export(model.source, root)
    print(f"Exporting {name}", flush=True)
    draft = folder.with_name(f".{name}") / "model.onnx"
    shutil.rmtree(draft.parent, ignore_errors=True)
    draft.parent.mkdir(parents=True)
    model.write(draft)
    write_cases(draft, model.cases(draft))
    draft.parent.rename(folder)


def main() -> None:
    for pattern in sys.argv[2:] or ["*"]:
        for name in fnmatch.filter(MODELS, pattern):
            export(name, Path(sys.argv[1]))


if __name__ == "__main__":
    main()

"""The folders that export.py writes."""

from pathlib import Path


def arguments_of(case: Path) -> list[str]:
    """The model and the inputs, as the command takes them."""
    model = case.parent / "model.onnx"
    arguments = [str(model if model.exists() else case.parent / "model-symbol.json")]
    for path in sorted(case.glob("input-*.npy")):
        arguments += ["--input", f"{path.stem.removeprefix('input-')}={path}"]
    return arguments

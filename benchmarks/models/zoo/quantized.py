"""Networks with weights of 4 and 8 bits."""

import tempfile
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from zoo import random_llama, text, vision
from zoo.exporters import Inputs, Model, Writer, from_genai, published


def exported(name: str, draft: Path) -> Path:
    return draft.parents[1] / name / draft.name


def minilm_in_4_bits(path: Path) -> None:
    model = onnx.load(exported("minilm", path))
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    """Images like those of the cases."""

    def __init__(self) -> None:
        self.images = iter(vision.images(8)["pixel_values"])

    def get_next(self) -> Inputs | None:
        image = next(self.images, None)
        return None if image is None else {"pixel_values": image[None]}


def static_resnet50(form: quantization.QuantFormat, *, seven_bits: bool = False) -> Writer:
    """uint8 data, and int8 weights with a scale for each filter."""

    def write(path: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            prepared = Path(folder) / path.name
            # This step loses track of external data.
            onnx.save(onnx.load(exported("resnet50", path)), prepared)
            quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
            quantization.quantize_static(
                prepared,
                path,
                Calibration(),
                form,
                per_channel=True,
                reduce_range=seven_bits,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )

    return write


QDQ, OPERATORS = quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator
MODELS = {
    "smollm2-int4": Model(from_genai(text.SMOLLM2, "int4"), text.smollm2_genai_steps),
    "minilm-int4": Model(minilm_in_4_bits, text.typed_sentences, "minilm"),
    "minilm-int8": Model(
        published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), text.typed_sentences
    ),
    "resnet50-qdq": Model(static_resnet50(QDQ), vision.batches, "resnet50"),
    "resnet50-qoperator": Model(static_resnet50(OPERATORS), vision.batches, "resnet50"),
    "resnet50-qdq-7bit": Model(static_resnet50(QDQ, seven_bits=True), vision.batches, "resnet50"),
    "random-0.5b-int4": Model(
        random_llama.write,
        lambda path: text.steps(
            path, random_llama.LAYERS, random_llama.KEY_HEADS, [(1, 0, 4), (1, 4, 1)]
        ),
    ),
}

"""Language models with a KV cache, behind one interface. Each class imports its library."""

import logging
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from runtimes import onnxruntime_options

# The most tokens that a cache must hold. Peers reserve it at the start.
CAPACITY = 1100
# That of all these models. onnxruntime-genai's files do not declare it.
HEAD_SIZE = 64


class Generator(Protocol):
    def __init__(self) -> None: ...

    def load(self, model: Path, threads: int, variant: str = "") -> None: ...

    def feed(self, tokens: Any) -> Any:
        """Appends tokens, and returns a row of logits for each."""

    def truncate(self, length: int) -> None: ...


def inputs_for(tokens: Any, past: int, names: set[str]) -> dict[str, Any]:
    total = past + len(tokens)
    inputs = {"input_ids": tokens[None], "attention_mask": np.ones((1, total), np.int64)}
    if "position_ids" in names:
        inputs["position_ids"] = np.arange(past, total)[None]
    return inputs


class Ours:
    def __init__(self) -> None:
        import dnnl_ops

        self.library = dnnl_ops
        self.length = 0

    def load(self, model: Path, threads: int, variant: str = "") -> None:
        self.library.set_num_threads(threads)
        self.stream = self.library.load(model).stream()
        self.names = {port.name for port in self.stream.inputs}

    def feed(self, tokens: Any) -> Any:
        (logits,) = self.stream.run(inputs_for(tokens, self.length, self.names))
        self.length += len(tokens)
        return logits[0]

    def truncate(self, length: int) -> None:
        self.stream.truncate(length)
        self.length = length


class OnnxRuntime:
    """onnxruntime-genai's files get one buffer as past and present, as that library binds them.

    Optimum's concatenate, so each run's outputs are bound as the next one's inputs, without a copy.
    """

    def __init__(self) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.library = onnxruntime
        self.length = 0

    def load(self, model: Path, threads: int, variant: str = "") -> None:
        options = onnxruntime_options(model, threads)
        self.session = self.library.InferenceSession(model, options, ["CPUExecutionProvider"])
        ports = self.session.get_inputs()
        self.names = {port.name for port in ports}
        self.is_in_place = "position_ids" not in self.names
        self.binding = self.session.io_binding()
        self.cache: dict[str, Any] = {}
        for port in ports:
            if port.name.startswith("past_key_values"):
                shape = (1, port.shape[1], CAPACITY if self.is_in_place else 0, HEAD_SIZE)
                self.keep(port.name, np.zeros(shape, np.float32))
        self.present = [name.replace("past_key_values", "present") for name in self.cache]
        self.binding.bind_output("logits")
        if self.is_in_place:
            for name, value in zip(self.present, self.cache.values(), strict=True):
                self.binding.bind_ortvalue_output(name, value)

    def keep(self, name: str, value: Any) -> None:
        if isinstance(value, np.ndarray):
            value = self.library.OrtValue.ortvalue_from_numpy(value)
        self.cache[name] = value
        self.binding.bind_ortvalue_input(name, value)

    def feed(self, tokens: Any) -> Any:
        inputs = inputs_for(tokens, self.length, self.names)
        for name, value in inputs.items():
            self.binding.bind_cpu_input(name, value)
        for name in ["logits", *([] if self.is_in_place else self.present)]:
            self.binding.bind_output(name)
        self.session.run_with_iobinding(self.binding)
        self.length += len(tokens)
        if self.is_in_place:
            # Wrapping all the other outputs for Python would be a cost of this script's own.
            return self.binding.get_outputs_as_ortvaluevector()[0].numpy()[0]
        logits, *present = self.binding.get_outputs()
        for name, value in zip(list(self.cache), present, strict=True):
            self.keep(name, value)
        return logits.numpy()[0]

    def truncate(self, length: int) -> None:
        self.length = length
        if not self.is_in_place:
            for name, value in self.cache.items():
                self.keep(name, value.numpy()[:, :, :length].copy())


class LlamaCpp:
    """Through its C interface, with its default cache of float16."""

    def __init__(self) -> None:
        import llama_cpp

        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
        llama_cpp.llama_backend_init()
        self.library = llama_cpp
        self.length = 0

    def load(self, model: Path, threads: int, variant: str = "") -> None:
        llama = self.library
        weights = llama.llama_model_load_from_file(bytes(model), llama.llama_model_default_params())
        if not weights:
            raise RuntimeError(f"llama.cpp cannot load {model}")
        options = llama.llama_context_default_params()
        options.n_ctx = options.n_batch = CAPACITY
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(variant == "flash")
        self.context = llama.llama_init_from_model(weights, options)
        self.words = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(weights))
        self.batch = llama.llama_batch_init(CAPACITY, 0, 1)
        for at in range(CAPACITY):
            self.batch.n_seq_id[at], self.batch.seq_id[at][0], self.batch.logits[at] = 1, 0, 1
        self.tokens, self.positions = (
            np.ctypeslib.as_array(field, (CAPACITY,))
            for field in (self.batch.token, self.batch.pos)
        )

    def feed(self, tokens: Any) -> Any:
        count = self.batch.n_tokens = len(tokens)
        self.tokens[:count] = tokens
        self.positions[:count] = range(self.length, self.length + count)
        if status := self.library.llama_decode(self.context, self.batch):
            raise RuntimeError(f"llama_decode returned {status}")
        self.length += count
        logits = self.library.llama_get_logits(self.context)
        return np.ctypeslib.as_array(logits, (count, self.words))

    def truncate(self, length: int) -> None:
        self.library.llama_memory_seq_rm(self.library.llama_get_memory(self.context), 0, length, -1)
        self.length = length


def surprisal(logits: Any, tokens: Any) -> float:
    """The mean of -log p for each token but the first, given the logits of the one before."""
    rows = logits[:-1] - logits[:-1].max(1, keepdims=True)
    return float(np.mean(np.log(np.exp(rows).sum(1)) - rows[range(len(rows)), tokens[1:]]))


GENERATORS: dict[str, type[Generator]] = {
    "dnnl_ops": Ours,
    "ONNX Runtime": OnnxRuntime,
    "llama.cpp": LlamaCpp,
}

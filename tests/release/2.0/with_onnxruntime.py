"""A user's program for InferenceSession of release 2.0."""

import os
from pathlib import Path

import onnxruntime

from dnnl_ops import InferenceSession

path, cpu = Path(os.environ["STORED"], "history.onnx"), ["CPUExecutionProvider"]
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1

for source in (path, path.read_bytes()):
    session = InferenceSession(source, sess_options=options, providers=cpu, provider_options=[{}])
    x = session.get_inputs()[0]
    assert (x.name, x.type, x.shape) == ("x", "tensor(float)", [1, "new"])
    assert [output.name for output in session.get_outputs()] == ["total", "present"]
    assert session.get_overridable_initializers() == []
    meta = session.get_modelmeta()
    assert (meta.graph_name, meta.custom_metadata_map, meta.version) == ("history", {}, 0)
    assert meta.producer_name == meta.domain == meta.description == meta.graph_description == ""
    session.set_providers(cpu)
    session.disable_fallback()
    session.enable_fallback()
    assert session.get_providers() == list(session.get_provider_options()) == cpu
    assert session.get_session_options() is options
    feed = {"x": [[1, 2]], "past": [[4]]}
    (total,) = session.run(output_names=["total"], input_feed=feed, run_options=None)
    assert total.tolist() == [[7]]

"""A user's program for PyTorch and release 1.0."""

import torch

import dnnl_ops.torch as ours

torch.manual_seed(0)
model, x = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU()), torch.randn(2, 4)
expected = model(x)

for backend in ("dnnl_ops", ours.compile_backend):
    fast = torch.compile(model, backend=backend, options={"math_mode": "strict"})
    with ours.profile() as report:
        torch.testing.assert_close(fast(x), expected)
    assert isinstance(report, ours.Report) and report.pieces == 1
    assert 0 < report.kernel_seconds <= report.seconds and 0 < report.share <= 1
    assert all(n.graph and n.name and n.operator and n.reason is None for n in report.nodes)
torch.testing.assert_close(ours.freeze(model=model, dynamic=False)(x), expected)

with ours.count_fallbacks() as fallbacks:
    y = model(ours.to_dnnl(x))
assert isinstance(y, ours.Tensor) and not fallbacks
torch.testing.assert_close(y.to_dense(), expected)
torch.testing.assert_close(ours.to_dense([ours.to_dnnl(model)(x)])[0], expected)

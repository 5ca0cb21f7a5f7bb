"""A user's program for PyTorch and release 2.0."""

import torch

import dnnl_ops.torch as ours

torch.manual_seed(0)
model, x = torch.nn.Sequential(torch.nn.Linear(64, 3), torch.nn.Tanh()), torch.randn(2, 64)
expected = model(x)

for bits, tolerance in (None, 1e-5), (8, 0.02), (4, 0.3):
    with ours.profile() as report:
        result = ours.freeze(model, weight_bits=bits)(x)
    torch.testing.assert_close(result, expected, rtol=0, atol=tolerance)
    assert report.pieces == 1 and report.reason is None

with ours.profile() as report:
    model(x)
assert report.pieces == 0 and report.reason in str(report)

"""Two processes under torchrun, on the loopback interface alone."""

import importlib.util
import os
import pathlib
import socket
import subprocess
import sys

import pytest
import torch
from compile_checks import compiled, fresh_compiler  # noqa: F401

EXAMPLE = pathlib.Path(__file__).parents[3] / "examples" / "train_distributed.py"
STEPS = 10


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_two_processes_end_with_the_weights_of_one(tmp_path):
    if "dnnl_ops" not in torch.compiler.list_backends():
        pytest.skip("only an installed package has an entry point")
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command += [EXAMPLE, f"--steps={STEPS}", f"--save={tmp_path / 'weights.pt'}"]
    settings = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "DNNL_OPS_VERBOSE": "1"}
    run = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=600, check=False
    )
    assert run.returncode == 0, run.stderr[-5000:]
    assert run.stderr.count("dnnl_ops: _backward_Convolution") == 2 * 2 * STEPS

    spec = importlib.util.spec_from_file_location("train_distributed", EXAMPLE)
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    together = torch.load(tmp_path / "weights.pt")
    for prepare in compiled, lambda eager: eager:
        network = example.make_network()
        example.train(prepare(network), STEPS, rank=0, processes=1)
        torch.testing.assert_close(together, network.state_dict(), rtol=1e-4, atol=1e-5)
    untrained = example.make_network().state_dict()
    assert all((together[name] - untrained[name]).abs().max() > 1e-3 for name in together)

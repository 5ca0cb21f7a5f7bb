"""Random graphs, each loaded once and run at many sizes, beside ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graph_builder import assert_agree, check, random_of, seeds
from random_model import LARGEST_SIZE, random_model

import dnnl_ops


def awkward_sizes(random):
    """In any order, since a graph is compiled on the example of its first run."""
    series = [random.choices([0, 1, 1, 2, 3, 4, 5, 7], k=3) for _ in range(5)]
    series += [[random.randint(1, 4)] * 3, random.sample(range(5, LARGEST_SIZE + 1), 3)]
    random.shuffle(series)
    return [*series, series[0]]


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize("seed", seeds(40))
def test_any_sizes(seed, depth):
    random = random_of(seed)
    model, feeds_of = random_model(random, depth)
    check(model, map(feeds_of, awkward_sizes(random)))


@pytest.mark.parametrize("seed", seeds(10))
def test_new_sizes_stop_compiling(seed):
    random = random_of(seed)
    model, feeds_of = random_model(random, 0)
    ours = dnnl_ops.load(model)
    series = [random.sample(range(5, 25), 3) for _ in range(40)]
    compiled = [ours.profile(feeds_of(sizes)).compile_seconds > 0 for sizes in series]
    assert sum(compiled[20:]) <= 3, compiled


@pytest.mark.parametrize("seed", seeds(10))
def test_threads_share_a_graph(seed):
    random = random_of(seed)
    model, feeds_of = random_model(random, 2)
    series = list(map(feeds_of, awkward_sizes(random)))
    shared, alone = dnnl_ops.load(model), dnnl_ops.load(model)
    expected = [alone.run(feeds) for feeds in series]
    with ThreadPoolExecutor(4) as pool:
        for index, results in enumerate(pool.map(shared.run, series * 3)):
            assert_agree(results, expected[index % len(series)], f"run {index}")


def laid_out_anyhow(random, array):
    """A copy with its axes in any order, and perhaps with gaps."""
    axes, step = random.sample(range(array.ndim), array.ndim), random.choice([1, 1, 2])
    room = np.zeros([array.shape[axis] * step for axis in axes], array.dtype)
    view = room[(slice(None, None, step),) * array.ndim].transpose(np.argsort(axes))
    view[...] = array
    return view


@pytest.mark.parametrize("seed", seeds(10))
def test_any_layouts_and_outputs(seed):
    random = random_of(seed)
    model, feeds_of = random_model(random, seed % 3)
    ours, plain = dnnl_ops.load(model), dnnl_ops.load(model, optimize=False)
    for sizes in sorted(awkward_sizes(random) * 2):
        feeds = feeds_of(sizes)
        expected = plain.run(feeds)
        feeds = {name: laid_out_anyhow(random, array) for name, array in feeds.items()}
        out = [random.choice([None, laid_out_anyhow(random, y + 1)]) for y in expected]
        assert_agree(ours.run(feeds, out=out), expected, f"{sizes} into given arrays")
        assert_agree(ours.run(feeds, outputs=ours.outputs[-1:]), expected[-1:], f"{sizes} alone")

import mxnet as mx
import numpy as np
import pytest

import dnnl_ops.mxnet

dnnl_ops.mxnet.load()


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(1)
    np.random.seed(1)

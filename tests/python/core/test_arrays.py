"""NDArray itself."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dnnl_ops
from dnnl_ops import NDArray

NUMPY_TYPES = ["float32", "float64", "float16", "int8", "uint8", "int32", "int64", "bool"]
NARROW_TYPES = ["bfloat16", "float8_e5m2", "float8_e4m3"]
LAYOUTS = ["plain", "channels-last", "blocked8", "blocked16"]
VALUES = np.arange(2 * 9 * 2 * 3, dtype="float32").reshape(2, 9, 2, 3) % 7


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_values_are_logical_in_any_layout(dtype, layout):
    values = VALUES.astype(dtype)
    array = dnnl_ops.array(values, layout)
    assert (array.shape, array.dtype, array.layout) == (values.shape, dtype, layout)
    for result in (array.numpy(), np.asarray(array), np.array(array)):
        assert result.dtype == dtype
        assert_array_equal(result, values)
    assert array.numpy().flags.c_contiguous


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", NUMPY_TYPES + NARROW_TYPES)
def test_pickles_and_copies_keep_everything(dtype, layout):
    array = dnnl_ops.array(dnnl_ops.array(VALUES).astype(dtype), layout)
    for twin in (pickle.loads(pickle.dumps(array)), copy.copy(array), copy.deepcopy(array)):
        assert (twin.dtype, twin.layout) == (dtype, layout)
        assert_array_equal(twin.numpy(), VALUES > 0 if dtype == "bool" else VALUES)


@pytest.mark.parametrize("dtype", NARROW_TYPES)
def test_types_that_numpy_lacks_come_as_float32(dtype):
    array = dnnl_ops.array(VALUES).astype(dtype)
    assert array.numpy().dtype == np.asarray(array).dtype == "float32"
    assert_array_equal(array.numpy(), VALUES)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 16])
def test_scalars_and_empty_arrays(shape):
    array = dnnl_ops.from_dlpack(np.ones(shape, "float32"))
    for result in (array.numpy(), np.from_dlpack(array), pickle.loads(pickle.dumps(array)).numpy()):
        assert result.shape == shape
        assert (result == 1).all()


def test_array_and_numpy_copy_while_asarray_shares():
    values = np.zeros(3, "float32")
    array = dnnl_ops.array(values)
    values[0] = 1
    array.numpy()[1] = 2
    np.asarray(array)[2] = 3
    assert array.numpy().tolist() == [0, 0, 3]


def test_lists_and_scalars_follow_numpy():
    assert dnnl_ops.array([[1, 2]]).dtype == "int64"
    assert dnnl_ops.array(1.5).numpy() == 1.5
    assert dnnl_ops.array(np.float32(2)).shape == ()


def test_a_new_array_is_zeros():
    array = NDArray((2, 3, 4), np.int8, "channels-last")
    assert (array.dtype, array.strides) == ("int8", (12, 1, 3))
    assert not array.numpy().any()


def test_views_share_memory():
    array = dnnl_ops.array(VALUES, "channels-last")
    flat, turned = array.reshape((2, -1)), array.transpose((0, 2, 3, 1))
    assert (flat.layout, flat.strides, turned.layout) == ("indirect", None, "plain")
    np.asarray(turned)[...] += 1
    assert_array_equal(np.asarray(flat), VALUES.reshape(2, -1) + 1)
    assert_array_equal(array.transpose().numpy(), VALUES.T + 1)


def test_repr_shows_values_and_form():
    text = repr(dnnl_ops.array([1, 2]).astype("bfloat16"))
    assert text == "NDArray([1., 2.], shape=(2,), dtype='bfloat16', layout='plain')"


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: dnnl_ops.array(np.ones(2, "int16")), TypeError, "int16"),
        (lambda: dnnl_ops.array(np.ones(2, "complex64")), TypeError, "complex64"),
        (lambda: dnnl_ops.array("text"), TypeError, "str"),
        (lambda: dnnl_ops.array(None), TypeError, "NoneType"),
        (lambda: dnnl_ops.array(np.ones((1,) * 17)), ValueError, "16"),
        (lambda: dnnl_ops.array([1], "nchw"), ValueError, "channels-last"),
        (lambda: dnnl_ops.from_dlpack([1]), TypeError, "list"),
        (lambda: NDArray((2, -1)), ValueError, "-1"),
        (lambda: NDArray((2.5,)), TypeError, "float"),
        (lambda: NDArray(2**70), OverflowError, "int"),
        (lambda: NDArray(2**55), MemoryError, "memory"),
        (lambda: NDArray(2).astype("float"), TypeError, "float32"),
        (lambda: NDArray(6).reshape((4, 2)), dnnl_ops.Error, r"\(4,2\)"),
    ],
)
def test_errors_name_their_cause(action, error, words):
    with pytest.raises(error, match=words):
        action()

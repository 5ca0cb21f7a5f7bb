"""Memory that is shared with other libraries."""

import ctypes
import gc
import io
import itertools
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dnnl_ops

VERSIONS = [None, (1, 0)]
negative = dnnl_ops.Operator("negative")


def matrix():
    return np.arange(24, dtype="float32").reshape(4, 6)


def read_only(values):
    values.flags.writeable = False
    return values


def unaligned():
    values = np.zeros(24 * 4 + 1, "uint8")[1:].view("float32").reshape(4, 6)
    values[...] = matrix()
    return values


def field_of_records():
    records = np.zeros(5, [("value", "float32"), ("flag", "uint8")])
    records["value"] = range(5)
    return records["value"]


SHARED = {
    "plain": matrix,
    "transposed": lambda: matrix().T,
    "with gaps": lambda: matrix()[1::2, ::3],
    "one row, reversed": lambda: matrix()[:1][::-1],
    "new axis": lambda: matrix()[:, None],
}
READ_ONLY = {
    "flagged": lambda: read_only(matrix()),
    "bytes": lambda: np.frombuffer(matrix().tobytes(), "float32"),
    "broadcast": lambda: np.broadcast_to(matrix()[0], (4, 6)),
}
UNSHAREABLE = {
    "negative": lambda: matrix()[::-1, ::-2],
    "aligned": unaligned,
    "whole number": field_of_records,
    "swapped": lambda: matrix().astype(">f4"),
}


@pytest.mark.parametrize("make", (SHARED | READ_ONLY | UNSHAREABLE).values())
def test_any_array_can_be_read(make):
    values = make()
    assert_array_equal(negative([values])[0], -make())
    assert_array_equal(values, make())


@pytest.mark.parametrize("make", SHARED.values(), ids=SHARED)
@pytest.mark.parametrize("hand_over", [lambda x: x, lambda x: x.__dlpack__()])
def test_shared_arrays_are_written_in_place(make, hand_over):
    values = make()
    array = dnnl_ops.from_dlpack(hand_over(values))
    negative([array], out=[array])
    assert_array_equal(values, -make())
    assert np.from_dlpack(array).ctypes.data == values.ctypes.data


@pytest.mark.parametrize("make", READ_ONLY.values(), ids=READ_ONLY)
def test_read_only_memory_stays_so(make):
    values = make()
    array = dnnl_ops.from_dlpack(values)
    assert np.shares_memory(np.asarray(array), values)
    assert not np.asarray(array).flags.writeable
    through_capsule = dnnl_ops.from_dlpack(array.__dlpack__(max_version=(1, 0)))
    for target in (values, array, array.transpose().transpose(), through_capsule):
        with pytest.raises(ValueError, match="read-only"):
            negative([values], out=[target])
    with pytest.raises(BufferError, match="read-only"):
        array.__dlpack__()


@pytest.mark.parametrize("reason", UNSHAREABLE)
def test_sharing_never_falls_back_to_a_copy(reason):
    values = UNSHAREABLE[reason]()
    with pytest.raises(BufferError, match=reason):
        dnnl_ops.from_dlpack(values)
    with pytest.raises(BufferError, match=reason):
        negative([values], out=[values])


@pytest.mark.parametrize("in_graph", [False, True])
@pytest.mark.parametrize("spoil", [read_only, lambda x: x[::-1], lambda x: x.astype(">f4"), None])
def test_running_statistics_are_updated_or_refused(spoil, in_graph):
    operator = dnnl_ops.Operator("BatchNorm", momentum=0.0, update_in_forward=True)
    mean = np.zeros(6, "float32")
    ones = read_only(np.ones(6, "float32"))
    inputs = [matrix(), ones, ones, spoil(mean) if spoil else mean, np.ones(6, "float32")]
    graph = dnnl_ops.Graph()
    graph.add_output("y", graph.add_node(operator, [*map(graph.add_input, operator.inputs)])[0])
    train = graph.compile(is_train=True) if in_graph else lambda x: operator(x, is_train=True)
    if spoil:
        with pytest.raises(ValueError, match="input 3, but it is read-only"):
            train(inputs)
        assert not mean.any()
    else:
        train(inputs)
        assert_allclose(mean, matrix().mean(0))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_capsule_holds_its_memory_until_the_last_user_goes(version):
    values = matrix()
    alive = weakref.ref(values)
    unused = dnnl_ops.from_dlpack(values).__dlpack__(max_version=version)
    capsule = dnnl_ops.from_dlpack(values).__dlpack__(max_version=version)
    assert ("versioned" in repr(capsule)) == (version is not None)
    view = dnnl_ops.from_dlpack(capsule).transpose()
    with pytest.raises(BufferError, match="used"):
        dnnl_ops.from_dlpack(capsule)
    del values, capsule, unused
    gc.collect()
    assert_array_equal(view, matrix().T)
    assert alive() is not None
    del view
    assert alive() is None


def test_a_producer_from_before_versions():
    class Old:
        def __dlpack__(self, stream=None):
            return matrix().__dlpack__()

    assert_array_equal(dnnl_ops.from_dlpack(Old()), matrix())


@pytest.mark.parametrize(("device", "is_host"), [(3, True), (11, True), (2, False)])
def test_memory_that_is_pinned_for_a_gpu_is_shared(device, is_host):
    values = matrix()
    capsule = values.__dlpack__()
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_int.from_address(tensor + ctypes.sizeof(ctypes.c_void_p)).value = device
    if is_host:
        assert np.shares_memory(np.asarray(dnnl_ops.from_dlpack(capsule)), values)
    else:
        with pytest.raises(BufferError, match="not on the CPU"):
            dnnl_ops.from_dlpack(capsule)


def odd_bools(seed, shape=(3, 37)):
    """NumPy takes any byte but 0 for True."""
    return np.random.default_rng(seed).choice(np.uint8([0, 0, 1, 2, 128, 255]), shape).view(bool)


def proper(values):
    return values.view("uint8") != 0 if values.dtype == bool else values


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "float16", "float64"])
def test_a_bool_whose_byte_is_2_casts_to_1(dtype):
    for values in odd_bools(0), odd_bools(0)[:, ::2]:
        expected = proper(values).astype(dtype)
        assert_array_equal(dnnl_ops.invoke("Cast", [values], dtype=dtype)[0], expected)
        assert_array_equal(dnnl_ops.from_dlpack(values).astype(dtype), expected)


def test_every_operator_takes_any_byte_but_0_for_true():
    a, b = odd_bools(0), odd_bools(1)
    others = [b, b[0], *(np.full(a.shape, 2, dtype) for dtype in ("int8", "int64", "float32"))]
    indices = np.arange(a.size).reshape(a.shape) % 3
    operands = [[a], *([a, x] for x in others), *([x, a] for x in others), [a, indices]]
    operands += [[a, b, a], [a, *others[-1:] * 2], [a, indices, b], [a, indices[:, 0]]]
    attributes = [{}, {"axis": 0}, {"axis": 1}, {"scalar": 1}, {"num_args": 2}, {"dtype": "int32"}]
    tested = set()
    own_names = [name for name in dnnl_ops.list_operators() if "." not in name]
    for name, attrs in itertools.product(own_names, attributes):
        try:
            operator = dnnl_ops.Operator(name, **attrs)
        except dnnl_ops.Error:
            continue
        for inputs in operands:
            try:
                expected = operator([*map(proper, inputs)])
            except dnnl_ops.Error:
                continue
            tested.add(name)
            for y, z in zip(operator(inputs), expected, strict=True):
                assert_array_equal(proper(y.numpy()), z.numpy(), f"{name} {attrs}")
    assert tested >= {"Cast", "broadcast_add", "_npi_equal", "where", "sum", "max"}


def test_export_options():
    array = dnnl_ops.array(matrix())
    np.asarray(dnnl_ops.from_dlpack(array.__dlpack__(copy=True)))[...] = 0
    assert_array_equal(dnnl_ops.from_dlpack(array.__dlpack__(dl_device=(1, 0))), matrix())
    blocked = dnnl_ops.array(matrix(), "blocked8")
    assert_array_equal(np.from_dlpack(blocked), matrix())
    for options in ({"copy": False}, {"dl_device": (2, 0)}, {"stream": 1}):
        with pytest.raises(BufferError):
            blocked.__dlpack__(**options)


def test_the_buffer_protocol_gives_only_what_is_asked_for():
    array = dnnl_ops.array(matrix())
    stream = io.BytesIO()
    stream.write(array)
    assert stream.getvalue() == matrix().tobytes()
    assert memoryview(array.transpose()).tolist() == matrix().T.tolist()
    with pytest.raises(BufferError, match="contiguous"):
        stream.write(array.transpose())


@pytest.mark.parametrize("export", [np.asarray, lambda x: x.__dlpack__()])
def test_an_export_pins_the_layout(export):
    convolution = dnnl_ops.Operator("Convolution", kernel=(1, 1), num_filter=8, no_bias=True)
    inputs = [np.ones((1, 8, 4, 4), "float32"), np.ones((8, 8, 1, 1), "float32")]
    out = dnnl_ops.NDArray((1, 8, 4, 4))
    exported = export(out)
    convolution(inputs, out=[out])
    assert out.layout == "plain"
    del exported
    convolution(inputs, out=[out])
    assert out.layout == "channels-last"


class TestPackedWeights:
    layer = dnnl_ops.Operator("Convolution", kernel=(3, 3), num_filter=16, no_bias=True)
    data = np.ones((1, 16, 3, 3), "float32")
    ones = read_only(np.ones((16, 16, 3, 3), "float32"))

    def check(self, weight, value):
        """Returns whether a repeated call kept its pack."""
        lines = []
        dnnl_ops.set_log_sink(lines.append)
        dnnl_ops.set_verbose(1)
        try:
            for _ in range(2):
                assert_allclose(self.layer([self.data, weight])[0], 144 * value, 1e-5)
        finally:
            dnnl_ops.set_verbose(0)
            dnnl_ops.set_log_sink(None)
        return "pack" not in lines[-1]

    @pytest.mark.parametrize("export", [np.asarray, lambda x: dnnl_ops.from_dlpack(x.__dlpack__())])
    @pytest.mark.parametrize("make", [dnnl_ops.array, layer.pack_weights])
    def test_follow_writes_through_an_export(self, make, export):
        weight = make(self.ones)
        assert self.check(weight, 1)
        view = np.asarray(export(weight))
        for value in (2, 3):
            view[...] = value
            assert not self.check(weight, value)
        view[...] = 4
        del view
        assert self.check(weight, 4)

    def test_follow_shared_memory_until_it_is_marked_constant(self):
        values = self.ones.copy()
        weight = dnnl_ops.from_dlpack(values)
        assert not self.check(weight, 1)
        for value in (2, 3):
            values[...] = value
            weight.mark_constant()
            repr(weight), weight.numpy()
            assert self.check(weight, value)
        np.asarray(weight)[...] = 4
        assert not self.check(weight, 4)


def test_arrays_may_outlive_the_interpreter(run_python):
    run_python("""
        import ctypes, numpy as np, dnnl_ops
        cycle = [dnnl_ops.from_dlpack(np.ones(3)), dnnl_ops.from_dlpack(np.ones(3).__dlpack__())]
        cycle += [np.from_dlpack(cycle[0]), cycle[1].__dlpack__(), cycle]

        # A consumer that calls the deleter from the C library's exit handlers.
        capsule = ctypes.py_object(cycle[0].__dlpack__(max_version=(1, 0)))
        ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.c_void_p
        tensor = ctypes.pythonapi.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
        ctypes.pythonapi.PyCapsule_SetName(capsule, None)
        deleter = ctypes.c_void_p.from_address(tensor + 16)
        ctypes.CDLL(None).__cxa_atexit(deleter, ctypes.c_void_p(tensor), None)
    """)


class TestWithTorch:
    @pytest.fixture
    def torch(self):
        return pytest.importorskip("torch")

    @pytest.mark.parametrize("name", ["bool", "int8", "bfloat16", "float8_e5m2", "float8_e4m3fn"])
    def test_tensors_cross_both_ways(self, torch, name):
        tensor = (torch.arange(24) % 2).reshape(2, 3, 2, 2).to(getattr(torch, name))
        tensor = tensor.contiguous(memory_format=torch.channels_last)
        array = dnnl_ops.from_dlpack(tensor)
        assert (array.dtype, array.layout) == (name.removesuffix("fn"), "channels-last")
        assert_array_equal(array.numpy(), tensor.float().numpy())
        back = torch.from_dlpack(array)
        assert (back.data_ptr(), back.dtype) == (tensor.data_ptr(), tensor.dtype)

    def test_a_negated_view_keeps_its_sign(self, torch):
        tensor = torch.tensor([1 + 2j]).conj().imag
        assert dnnl_ops.array(tensor).numpy() == -2
        with pytest.raises(BufferError, match="negated"):
            dnnl_ops.from_dlpack(tensor)

    def test_an_expanded_tensor_is_no_output(self, torch):
        tensor = torch.ones(1).expand(3)
        with pytest.raises(ValueError, match="coincide"):
            negative([tensor], out=[tensor])

    def test_other_types_are_refused(self, torch):
        with pytest.raises(TypeError, match="int16"):
            dnnl_ops.from_dlpack(torch.ones(2, dtype=torch.int16))

    def test_a_tensor_without_memory_is_refused(self, torch):
        with pytest.raises((BufferError, RuntimeError), match=r"null|data pointer"):
            dnnl_ops.from_dlpack(torch._efficientzerotensor(3))

"""Random calls of each operator that MXNet also has, by its main name.

A maker gets a `Draw`, whose `name` may be an alias, and returns inputs and attributes.
"""

import numpy as np

MAKERS = {}


def makes(names):
    def register(maker):
        MAKERS.update(dict.fromkeys(names.split(), maker))
        return maker

    return register


class Draw:
    def __init__(self, name, number):
        self.name = name
        self.number = number
        self.random = np.random.default_rng([number, *name.encode()])

    def int(self, least, most):
        return int(self.random.integers(least, most + 1))

    def flag(self):
        return bool(self.int(0, 1))

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def each(self, *choices):
        """Successive cases take the choices in turn."""
        return choices[self.number % len(choices)]

    def sizes(self, count, least=1, most=9):
        return tuple(self.int(least, most) for _ in range(count))

    def shape(self, least_rank=1, most_rank=4):
        return self.sizes(self.int(least_rank, most_rank))

    def axis(self, shape):
        return self.int(-len(shape), len(shape) - 1)

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype("float32")

    def positive(self, *shape):
        return self.random.uniform(0.5, 2, shape).astype("float32")

    def whole(self, least, most, *shape):
        return self.random.integers(least, most + 1, shape).astype("float32")

    def partner(self, shape):
        """The shape of a second operand."""
        if not self.name.startswith(("broadcast", "_npi")):
            return shape
        return tuple(self.pick(size, size, 1) for size in shape)[self.int(0, len(shape) - 1) :]


@makes(
    "abs ceil cos erf exp expm1 floor negative relu rint round sigmoid sign sin softsign square "
    "BlockGrad "
    "tanh trunc _copy _copyto Flatten ones_like zeros_like shape_array arctan sinh cosh arcsinh"
)
def any_values(d):
    return [2 * d.normal(*d.shape())], {}


@makes("log log10 log1p log2 reciprocal rsqrt sqrt")
def positive_values(d):
    return [d.positive(*d.shape())], {}


@makes("tan arcsin arccos arctanh")
def values_below_one(d):
    return [d.positive(*d.shape()) - 1.25], {}


@makes("arccosh")
def values_above_one(d):
    return [d.positive(*d.shape()) + 1], {}


@makes("_npi_bitwise_and _npi_bitwise_or _npi_bitwise_xor _npi_bitwise_not")
def bits(d):
    shape, count = d.shape(), 1 if "not" in d.name else 2
    return [d.whole(-99, 99, *shape).astype("int32") for _ in range(count)], {}


@makes("logical_not _npi_logical_not")
def truth_values(d):
    return [d.whole(-1, 1, *d.shape())], {}


@makes("isinf isnan")
def special_values(d):
    return [d.random.choice([0, 1, np.inf, -np.inf, np.nan], d.shape()).astype("float32")], {}


@makes("broadcast_add broadcast_sub broadcast_mul broadcast_maximum broadcast_minimum elemwise_add")
def two_operands(d):
    shape = d.shape()
    return [d.normal(*shape), d.normal(*d.partner(shape))][:: d.pick(1, -1)], {}


@makes("broadcast_div broadcast_mod broadcast_power _npi_true_divide")
def two_positive_operands(d):
    shape = d.shape()
    return [d.positive(*shape), d.positive(*d.partner(shape))][:: d.pick(1, -1)], {}


@makes(
    "broadcast_equal broadcast_not_equal broadcast_greater broadcast_greater_equal "
    "broadcast_lesser broadcast_lesser_equal broadcast_logical_and broadcast_logical_or "
    "broadcast_logical_xor _npi_equal _npi_not_equal _npi_greater _npi_greater_equal _npi_less "
    "_npi_less_equal"
)
def comparison(d):
    shape = d.shape()
    return [d.whole(-1, 1, *shape), d.whole(-1, 1, *d.partner(shape))], {}


@makes(
    "_plus_scalar _minus_scalar _rminus_scalar _mul_scalar _div_scalar _rdiv_scalar _mod_scalar "
    "_rmod_scalar _power_scalar _rpower_scalar _maximum_scalar _minimum_scalar "
    "_npi_true_divide_scalar _npi_rtrue_divide_scalar"
)
def with_scalar(d):
    return [d.positive(*d.shape())], {"scalar": d.pick(0.75, 1.25, 2.0), "is_int": False}


@makes(
    "_equal_scalar _not_equal_scalar _greater_scalar _greater_equal_scalar _lesser_scalar "
    "_lesser_equal_scalar _logical_and_scalar _logical_or_scalar _logical_xor_scalar "
    "_npi_equal_scalar _npi_not_equal_scalar _npi_greater_scalar _npi_greater_equal_scalar "
    "_npi_less_scalar _npi_less_equal_scalar"
)
def comparison_with_scalar(d):
    return [d.whole(-1, 1, *d.shape())], {"scalar": float(d.int(-1, 1)), "is_int": False}


@makes("where _npi_where")
def where(d):
    shape = d.shape()
    return [d.whole(0, 1, *shape), d.normal(*shape), d.normal(*d.partner(shape))], {}


@makes("clip")
def clip(d):
    return [d.normal(*d.shape())], {"a_min": -0.5, "a_max": d.pick(0.25, 1)}


@makes("hard_sigmoid")
def hard_sigmoid(d):
    return [3 * d.normal(*d.shape())], d.each({}, {"alpha": 0.4, "beta": 0.3})


@makes("Cast amp_cast")
def cast(d):
    types = ["float16", "float32"] + ["float64"] * (d.name != "amp_cast")
    return [d.whole(-9, 9, *d.shape()) / 4], {"dtype": d.each(*types)}


@makes("Activation")
def activation(d):
    kind = d.each("relu", "sigmoid", "tanh", "softrelu", "softsign")
    return [2 * d.normal(*d.shape())], {"act_type": kind}


@makes("LeakyReLU")
def leaky_relu(d):
    kind = d.each("leaky", "elu", "gelu", "prelu", "selu", "rrelu")
    shape = d.shape(2)
    gamma = [d.positive(shape[1])] if kind == "prelu" else []
    return [d.normal(*shape), *gamma], {"act_type": kind, "slope": d.pick(0.1, 1.5)}


@makes("Dropout")
def dropout(d):
    return [d.normal(*d.shape())], {"p": 0}


@makes("softmax log_softmax")
def softmax(d):
    shape = d.shape()
    axis = d.axis(shape)
    attributes = {"axis": axis, "temperature": d.pick(None, 0.5)}
    if d.number % 3 or "log" in d.name or len(shape) == 1:
        return [d.normal(*shape)], attributes
    # With lengths, MXNet's shape rule knows no negative axis but -1.
    lengths = d.whole(1, shape[axis], *np.delete(shape, axis)).astype("int32")
    return [d.normal(*shape), lengths], attributes | {"use_length": True, "axis": axis % len(shape)}


@makes("SoftmaxOutput")
def softmax_output(d):
    rows, classes, width = d.sizes(3, 2)
    multi = d.each(False, True)
    rest = (width,) if multi else ()
    return [d.normal(rows, classes, *rest), d.whole(0, classes - 1, rows, *rest)], {
        "multi_output": multi,
        "normalization": d.each("null", "batch", "valid"),
        "use_ignore": d.flag(),
        "ignore_label": 1,
        "grad_scale": d.pick(1, 0.5),
    }


@makes("softmax_cross_entropy")
def cross_entropy(d):
    rows, classes = d.sizes(2)
    # Scores that are far apart reach MXNet's least probability.
    return [d.normal(rows, classes) * d.each(1, 20), d.whole(0, classes - 1, rows)], {}


@makes("sum mean max min prod")
def reduction(d):
    shape = d.shape(2)
    axes = d.each(None, d.axis(shape), (0, len(shape) - 1))
    excludes = isinstance(axes, int) and d.flag()
    data = 1 + d.normal(*shape) / 20 if d.name == "prod" else d.normal(*shape)
    return [data], {"axis": axes, "keepdims": d.flag(), "exclude": excludes}


@makes("norm")
def norm(d):
    shape = d.shape(2)
    return [d.normal(*shape)], {"ord": d.each(1, 2), "axis": d.axis(shape), "keepdims": d.flag()}


@makes("argmax argmin")
def position(d):
    shape = d.shape(2)
    return [d.normal(*shape)], {"axis": d.axis(shape), "keepdims": d.flag()}


@makes("FullyConnected")
def fully_connected(d):
    shape, units, flatten, no_bias = d.shape(2), d.int(1, 40), d.flag(), d.flag()
    depth = np.prod(shape[1:]) if flatten else shape[-1]
    inputs = [d.normal(*shape), d.normal(units, depth), d.normal(units)]
    return inputs[: 3 - no_bias], {"num_hidden": units, "flatten": flatten, "no_bias": no_bias}


@makes("dot batch_dot matmul")
def product(d):
    rows, depth, columns = d.sizes(3, 1, 40)
    batch = () if d.name == "dot" else d.sizes(d.int(1, 2), 1, 3)
    if "matmul" in d.name:
        return [d.normal(*batch, rows, depth), d.normal(*d.partner(batch), depth, columns)], {}
    turn_a, turn_b = d.flag(), d.flag()
    a = d.normal(*batch, *((depth, rows) if turn_a else (rows, depth)))
    b = d.normal(*batch, *((columns, depth) if turn_b else (depth, columns)))
    return [a, b], {"transpose_a": turn_a, "transpose_b": turn_b}


@makes("Convolution Deconvolution")
def convolution(d):
    transposed = "deconv" in d.name.lower()
    # MXNet has no dilated deconvolution in three dimensions.
    rank = d.each(2, 1, 2, 2 if transposed else 3)
    groups, no_bias, kernel = d.pick(1, 1, 3), d.flag(), d.sizes(rank, 1, 3)
    channels, filters = (groups * size for size in d.sizes(2, 1, 12))
    attributes = {"kernel": kernel, "num_filter": filters, "num_group": groups, "no_bias": no_bias}
    attributes |= {key: d.sizes(rank, 1, 2) for key in ("stride", "dilate")}
    attributes["pad"] = d.sizes(rank, 0, 1)
    if transposed:
        attributes["adj"] = tuple(d.int(0, stride - 1) for stride in attributes["stride"])
    outer, inner = (channels, filters) if transposed else (filters, channels)
    data = d.normal(d.int(1, 3), channels, *d.sizes(rank, 5, 11))
    inputs = [data, d.normal(outer, inner // groups, *kernel), d.normal(filters)]
    return inputs[: 3 - no_bias], attributes


@makes("Pooling")
def pooling(d):
    rank, kind = d.int(1, 3), d.each("max", "avg", "sum", "lp")
    data = (d.positive if kind == "lp" else d.normal)(*d.sizes(2), *d.sizes(rank, 4))
    return [data], {
        "pool_type": kind,
        "p_value": d.int(1, 3) if kind == "lp" else None,
        "kernel": d.sizes(rank, 3, 4),
        "stride": d.sizes(rank, 1, 2),
        "pad": d.sizes(rank, 0, 1),
        "pooling_convention": d.pick("valid", "full"),
        "count_include_pad": d.flag(),
        "global_pool": d.pick(False, False, True),
    }


@makes("AdaptivePooling")
def adaptive_pooling(d):
    return [d.normal(*d.shape(4))], {"output_size": d.sizes(d.int(1, 2), 1, 5)}


@makes("_contrib_BilinearResize2D")
def bilinear(d):
    sizes = {"height": d.int(2, 12), "width": d.int(2, 12)}
    return [d.normal(*d.sizes(4, 2))], sizes | {"align_corners": d.flag()}


@makes("UpSampling")
def upsampling(d):
    return [d.normal(*d.shape(4))], {"scale": d.int(1, 3), "sample_type": "nearest", "num_args": 1}


@makes("BilinearSampler")
def sampler(d):
    return [d.normal(2, *d.sizes(3, 2)), d.normal(2, 2, *d.sizes(2))], {}


@makes("ROIPooling _contrib_ROIAlign")
def regions(d):
    corners = d.whole(0, 8, 5, 2)
    rois = np.hstack([d.whole(0, 1, 5, 1), corners, corners + d.whole(1, 12, 5, 2)])
    attributes = {"pooled_size": (d.pick(1, 2), d.pick(2, 4)), "spatial_scale": 0.5}
    if "Align" in d.name:
        attributes |= {"sample_ratio": d.each(-1, 2), "aligned": d.flag()}
    return [d.normal(2, *d.sizes(3, 4)), rois], attributes


@makes("_contrib_ModulatedDeformableConvolution")
def deformable_convolution(d):
    groups, moved, size = d.int(1, 2), d.int(1, 2), d.sizes(2, 3)
    inputs = [d.normal(2, 4, *size), d.normal(2, 18 * moved, *size), d.normal(2, 9 * moved, *size)]
    attributes = {"kernel": (3, 3), "pad": (1, 1), "num_filter": 6}
    attributes |= {"num_group": groups, "num_deformable_group": moved}
    return [*inputs, d.normal(6, 4 // groups, 3, 3), d.normal(6)], attributes


@makes("col2im")
def col2im(d):
    attributes = {"output_size": (5, 6), "kernel": (3, 2), "stride": (2, 1), "pad": (1, 0)}
    return [d.normal(d.int(1, 3), 6 * d.int(1, 3), 15)], attributes


@makes("_linalg_det")
def determinant(d):
    return [d.normal(*d.shape(0, 2), *2 * d.sizes(1, 1, 4))], {}


@makes("BatchNorm")
def batch_norm(d):
    shape = d.sizes(d.int(2, 4), 4)
    axis = d.pick(1, -1)
    vectors = [d.positive(shape[axis]) for _ in range(4)]
    flags = {"fix_gamma": d.flag(), "use_global_stats": d.each(False, False, True)}
    return [d.normal(*shape), *vectors], flags | {"axis": axis, "momentum": 0.75}


@makes("LayerNorm")
def layer_norm(d):
    shape = d.sizes(d.int(2, 4), 3)
    axis = d.axis(shape)
    inputs = [d.normal(*shape), d.normal(shape[axis]), d.normal(shape[axis])]
    return inputs, {"axis": axis, "output_mean_var": d.flag()}


@makes("InstanceNorm GroupNorm")
def group_norm(d):
    groups = d.int(1, 4)
    attributes = {"num_groups": groups} if d.name == "GroupNorm" else {}
    channels = groups * d.int(1, 3) if attributes else groups
    data = d.normal(d.int(1, 3), channels, *d.sizes(2, 2))
    return [data, d.normal(groups), d.normal(groups)], attributes


@makes("LRN")
def lrn(d):
    return [d.normal(*d.sizes(4, 5))], {"nsize": d.pick(3, 5), "alpha": 0.5, "beta": 0.6}


@makes("RNN")
def rnn(d):
    mode, gates = d.each(("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1))
    steps, batch, features, units = d.sizes(4, 2, 7)
    layers, directions = d.sizes(2, 1, 2)
    widths = [features] + [directions * units] * (layers - 1)
    count = sum(directions * gates * units * (width + units + 2) for width in widths)
    states = [d.normal(layers * directions, batch, units) for _ in range(1 + (mode == "lstm"))]
    return [d.normal(steps, batch, features), d.normal(count) / 3, *states], {
        "mode": mode,
        "state_size": units,
        "num_layers": layers,
        "bidirectional": directions == 2,
        "state_outputs": d.flag(),
    }


@makes("Embedding")
def embedding(d):
    rows, width = d.sizes(2)
    inputs = [d.whole(0, rows - 1, *d.shape(1, 3)), d.normal(rows, width)]
    return inputs, {"input_dim": rows, "output_dim": width}


@makes("take")
def take(d):
    shape = d.shape(1, 3)
    inputs = [d.normal(*shape), d.whole(0, 11, *d.shape(1, 2))]
    return inputs, {"axis": d.axis(shape), "mode": d.each("clip", "wrap")}


@makes("gather_nd")
def gather_nd(d):
    shape, count = d.shape(2), d.int(1, 9)
    indices = np.stack([d.whole(0, size - 1, count) for size in shape[: d.int(1, 2)]])
    return [d.normal(*shape), indices], {}


@makes("pick")
def pick(d):
    shape = d.shape(2)
    axis = d.axis(shape)
    inputs = [d.normal(*shape), d.whole(-2, 11, *np.delete(shape, axis))]
    return inputs, {"axis": axis, "mode": d.each("clip", "wrap"), "keepdims": d.flag()}


@makes("one_hot")
def one_hot(d):
    attributes = {"depth": d.int(1, 9), "on_value": d.pick(None, 3), "off_value": d.pick(None, -1)}
    return [d.whole(-1, 9, *d.shape(1, 3))], attributes


@makes("topk sort argsort")
def ordering(d):
    shape = d.shape()
    axis = d.pick("None", d.axis(shape), d.axis(shape))
    attributes = {"axis": axis, "is_ascend": d.flag()}
    if "topk" in d.name:
        kind = d.each("value", "indices", "mask", "both")
        attributes |= {"k": d.int(0, shape[0 if axis == "None" else axis]), "ret_typ": kind}
    # MXNet puts ties in any order.
    return [d.random.permutation(np.prod(shape)).reshape(shape).astype("float32")], attributes


@makes("cumsum repeat")
def along_an_optional_axis(d):
    shape = d.shape()
    repeats = d.int(1, 3) if "repeat" in d.name else None
    # MXNet's cumsum takes no negative axis.
    axis = d.axis(shape) if repeats else d.int(0, len(shape) - 1)
    return [d.normal(*shape)], {"axis": d.each(axis, None), "repeats": repeats}


@makes("roll")
def roll(d):
    shape = d.shape(2)
    axes = d.each((0, -1), (d.axis(shape),), None)
    return [d.normal(*shape)], {"axis": axes, "shift": d.sizes(len(axes or [0]), -12, 12)}


@makes("slice_like")
def slice_like(d):
    shape = d.shape()
    like = [d.int(1, size) for size in shape]
    return [d.normal(*shape), d.normal(*like)], {"axes": d.each(None, (d.axis(shape),))}


@makes("Crop")
def crop(d):
    data, size = d.normal(*d.sizes(2), *d.sizes(2, 6)), d.sizes(2, 1, 4)
    place = d.pick({"center_crop": True}, {"offset": d.sizes(2, 0, 2)})
    if d.each(True, False):
        return [data], {"num_args": 1, "h_w": size} | place
    return [data, d.normal(1, 1, *size)], {"num_args": 2} | place


@makes("L2Normalization")
def l2_normalization(d):
    mode = d.each("instance", "channel", "spatial")
    return [d.normal(*d.shape(3))], {"mode": mode, "eps": d.pick(None, 0.5)}


@makes("_contrib_box_nms")
def box_nms(d):
    shape = (*d.shape(0, 2), d.int(1, 40))
    corners = d.whole(-2, 6, *shape, 2)
    fields = [d.whole(-1, 2, *shape, 1), d.normal(*shape, 1), corners]
    records = np.concatenate([*fields, corners + d.whole(-1, 8, *shape, 2)], -1)
    return [records], {
        "overlap_thresh": d.pick(None, 0.125),
        "valid_thresh": d.pick(None, -1),
        "topk": d.pick(None, None, 0, 10),
        "id_index": d.each(0, 0, None),
        "background_id": d.pick(None, 1),
        "force_suppress": d.pick(None, None, True),
        "in_format": d.pick("corner", "center"),
        "out_format": d.pick("corner", "center"),
    }


@makes("add_n stack Concat")
def several(d):
    shape, count = d.shape(), d.int(1, 4)
    axis, attributes = d.axis(shape), {"num_args": count}
    if "concat" in d.name.lower():
        key = "axis" if d.name == "_npi_concatenate" else "dim"
        shapes = [np.insert(np.delete(shape, axis), axis % len(shape), n) for n in d.sizes(count)]
        return [d.normal(*each) for each in shapes], attributes | {key: axis}
    if "stack" in d.name:
        attributes["axis"] = axis
    return [d.normal(*shape) for _ in range(count)], attributes


@makes("SliceChannel _split_v2")
def split(d):
    shape, count = list(d.shape(2)), d.int(2, 4)
    axis, squeezes = d.int(0, len(shape) - 1), d.flag()
    shape[axis] = count * (1 if squeezes else shape[axis])
    attributes = {"axis": axis, "squeeze_axis": squeezes}
    if d.name in ("SliceChannel", "split"):
        return [d.normal(*shape)], attributes | {"num_outputs": count}
    cuts = {"indices": (), "sections": count} if squeezes else {"indices": (0, 1)}
    return [d.normal(*shape)], attributes | cuts


@makes("slice")
def slices(d):
    shape = d.sizes(d.int(1, 4), 4)
    spans = [d.pick((None, None, 1), (1, -1, 1), (0, 4, 2), (3, 0, -1)) for _ in shape]
    return [d.normal(*shape)], dict(
        zip(("begin", "end", "step"), zip(*spans, strict=True), strict=True)
    )


@makes("slice_axis")
def slice_axis(d):
    shape = d.sizes(d.int(1, 4), 4)
    return [d.normal(*shape)], {"axis": d.axis(shape), "begin": 1, "end": d.pick("None", 3, -1)}


@makes("Reshape")
def reshape(d):
    shape = d.each((-1,), (0, -1), (-3, -2), (0, -4, 2, -1, 0), (-1, 0))
    return [d.normal(d.int(1, 9), 2 * d.int(1, 4), d.int(1, 9))], {"shape": shape}


@makes("_npx_reshape")
def numpy_reshape(d):
    return [d.normal(*d.shape(3))], {"newshape": d.each((-1,), (-2, -1), (-5, -4))}


@makes("expand_dims")
def expand_dims(d):
    shape = d.shape()
    return [d.normal(*shape)], {"axis": d.axis(shape)}


@makes("squeeze")
def squeeze(d):
    return [d.normal(d.int(1, 3), 1, d.int(1, 3), 1)], {"axis": d.each(None, 1, (1, -1))}


@makes("transpose")
def transpose(d):
    shape = d.shape()
    return [d.normal(*shape)], {"axes": d.each((), tuple(d.random.permutation(len(shape))))}


@makes("SwapAxis")
def swap_axes(d):
    shape = d.shape(2)
    return [d.normal(*shape)], {"dim1": d.axis(shape), "dim2": d.axis(shape)}


@makes("tile")
def tile(d):
    return [d.normal(*d.shape(1, 3))], {"reps": d.sizes(d.int(1, 3), 1, 3)}


@makes("Pad")
def pad(d):
    mode = d.each("constant", "edge", "reflect")
    attributes = {"mode": mode, "pad_width": (0, 0, 0, 0, *d.sizes(4, 0, 2))}
    return [d.normal(*d.sizes(4, 3))], attributes | {"constant_value": d.pick(0, 1.5)}


@makes("broadcast_to _npi_broadcast_to broadcast_like")
def broadcast(d):
    shape = d.shape()
    data = d.normal(*(d.pick(size, 1) for size in shape))
    return ([data, d.normal(*shape)], {}) if "like" in d.name else ([data], {"shape": shape})


@makes("_zeros _ones _full")
def filled(d):
    value = {"value": 1.5} if "full" in d.name else {}
    return [], {"shape": d.shape(), "dtype": d.each("float32", "float64")} | value


@makes("full_like")
def full_like(d):
    return [d.normal(*d.shape())], {"fill_value": 1.5}


@makes("_arange")
def arange(d):
    return [], {"start": d.int(-3, 3), "stop": d.int(5, 9), "step": d.pick(1, 0.5)}


@makes("_contrib_arange_like")
def arange_like(d):
    shape = d.shape()
    return [d.normal(*shape)], {"start": 1, "step": 0.5, "axis": d.each(None, d.axis(shape))}

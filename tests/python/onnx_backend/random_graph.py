"""Draws ONNX graphs that are valid at every size of their inputs."""

import math
from typing import NamedTuple

import numpy as np
from graph_builder import Builder
from onnx import TensorProto, helper

MOST_ELEMENTS = 200_000


class Size(NamedTuple):
    """A size that differs from run to run. Those of one name are equal."""

    name: str
    most: int


class Array(NamedTuple):
    name: str
    shape: tuple
    # Whether no rounding has touched it, so that every runtime decides the same on it.
    is_exact: bool = False


def most(size):
    return size if isinstance(size, int) else size.most


def replaced(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


class RandomGraph(Builder):
    """Each step takes an array, and returns a new one or None. All arrays are float32."""

    def __init__(self, random, arrays, outer=None):
        super().__init__(outer)
        self.random, self.arrays = random, list(arrays)

    def steps(self):
        common = [self.unary, self.binary, self.transpose, self.reshape, self.slice, self.concat]
        common += [self.layer, self.convolution]
        moves = [self.expand, self.pad, self.tile, self.split, self.fill, self.sequence]
        sums = [self.outer_sum, self.add_positions, self.reduce, self.product, self.norm]
        return [*common, *common, *moves, *sums, self.positives, self.top, self.range]

    def grow(self, count):
        for _ in range(count):
            x = self.random.choice(self.arrays[-2:] if self.chance(0.6) else self.arrays)
            y = self.random.choice(self.steps())(x)
            if y and 1 <= len(y.shape) <= 5 and math.prod(map(most, y.shape)) <= MOST_ELEMENTS:
                self.arrays.append(y)
        return self.arrays[-1]

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def axis(self, x):
        return self.random.randrange(len(x.shape))

    def new_size(self, largest):
        return Size(self.name(), largest)

    def weights(self, *shape):
        generator = np.random.default_rng(self.random.getrandbits(32))
        return generator.normal(0, 0.5, shape).astype("float32")

    def scalar_of(self, size):
        if isinstance(size, int):
            return self.constant(size)
        x = self.random.choice([x for x in self.arrays if size in x.shape])
        return self.size(x.name, x.shape.index(size) - self.random.choice([0, len(x.shape)]))

    def list_of(self, shape):
        return self.sizes(*map(self.scalar_of, shape))

    def any_size(self):
        return self.random.choice(self.random.choice(self.arrays).shape)

    def count(self, limit):
        """A scalar from 0 to `limit`, which follows from nothing, from sizes or from data."""
        exact = [x for x in self.arrays if x.is_exact]
        if self.chance(0.15):
            return self.constant(self.random.randint(0, limit))
        if self.chance() or not exact:
            return self.Mod(self.scalar_of(self.any_size()), limit + 1)
        positive = self.Cast(self.Greater(self.random.choice(exact).name, 0.0), to=7)
        return self.Mod(self.ReduceSum(self.Reshape(positive, [-1]), keepdims=0), limit + 1)

    def summary(self, x):
        """A scalar that depends on each element and on its place."""
        flat = self.Reshape(x.name, [-1])
        places = self.Cast(self.Range(0, self.Size(flat), 1), to=TensorProto.FLOAT)
        total = self.ReduceSum(self.Mul(self.Tanh(flat), self.Cos(places)), keepdims=0)
        return self.Div(total, self.Sqrt(self.Cast(self.Add(self.Size(flat), 1), to=1)))

    def partner(self, x):
        """The name of an array that broadcasts to x."""

        def fits(y):
            pairs = zip(y.shape[::-1], x.shape[::-1], strict=False)
            return len(y.shape) <= len(x.shape) and all(a in (1, b) for a, b in pairs)

        if self.chance(0.7):
            return self.random.choice([y for y in [x, *self.arrays] if fits(y)]).name
        sizes = x.shape[self.random.randint(0, len(x.shape)) :]
        return self.weights(*[size if isinstance(size, int) else 1 for size in sizes])

    def unary(self, x):
        operator = self.random.choice(["Relu", "Neg", "Abs", "Identity", "Tanh", "Sigmoid", "Erf"])
        is_exact = x.is_exact and operator in ("Relu", "Neg", "Abs", "Identity")
        return Array(self.add(operator, x.name), x.shape, is_exact)

    def binary(self, x):
        operands = self.random.sample([x.name, self.partner(x)], 2)
        operator = self.random.choice(["Add", "Add", "Sub", "Mul", "Max"])
        result = self.add(operator, *operands)
        return Array(self.Tanh(result) if operator == "Mul" else result, x.shape)

    def outer_sum(self, x):
        y = self.random.choice(self.arrays)
        column = self.Unsqueeze(x.name, list(range(-len(y.shape), 0)))
        if len(x.shape + y.shape) > 4 or math.prod(map(most, x.shape + y.shape)) > MOST_ELEMENTS:
            return None
        return Array(self.Add(column, y.name), x.shape + y.shape)

    def add_positions(self, x):
        axis = self.axis(x)
        first = self.count(3)
        positions = self.Range(first, self.Add(first, self.scalar_of(x.shape[axis])), 1)
        waves = self.Sin(self.Cast(positions, to=TensorProto.FLOAT))
        if axis + 1 < len(x.shape):
            waves = self.Unsqueeze(waves, list(range(1, len(x.shape) - axis)))
        return Array(self.Add(x.name, waves), x.shape)

    def transpose(self, x):
        axes = self.random.sample(range(len(x.shape)), len(x.shape))
        shape = tuple(x.shape[axis] for axis in axes)
        return Array(self.Transpose(x.name, perm=axes), shape, x.is_exact)

    def reshape(self, x):
        if self.chance() or len(x.shape) < 2:
            shape = self.random.sample([*x.shape, *[1] * self.chance(0.3)], k=len(x.shape))
            shape = shape if sorted(map(str, shape)) == sorted(map(str, x.shape)) else (1, *x.shape)
            return Array(self.Reshape(x.name, self.list_of(shape), allowzero=1), tuple(shape))
        axis = self.random.randrange(len(x.shape) - 1)
        a, b = x.shape[axis : axis + 2]
        scalars = [self.scalar_of(size) for size in x.shape]
        scalars[axis : axis + 2] = [self.Mul(*scalars[axis : axis + 2])]
        size = a * b if isinstance(a, int) and isinstance(b, int) else None
        shape = (*x.shape[:axis], size or self.new_size(most(a) * most(b)), *x.shape[axis + 2 :])
        return Array(self.Reshape(x.name, self.sizes(*scalars), allowzero=1), shape, x.is_exact)

    def expand(self, x):
        axis, size = self.random.randint(0, len(x.shape)), self.any_size()
        shape = (*x.shape[:axis], size, *x.shape[axis:])
        if math.prod(map(most, shape)) > MOST_ELEMENTS:
            return None
        sizes = [each if i == axis or self.chance() else 1 for i, each in enumerate(shape)]
        y = self.Expand(self.Unsqueeze(x.name, [axis]), self.list_of(sizes))
        return Array(y, shape, x.is_exact)

    def slice(self, x):
        axis, step = self.axis(x), self.random.choice([1, 1, 1, 2, -1, -2])

        def bound(fixed):
            if self.chance(0.7):
                return [self.random.choice(fixed)]
            return self.sizes(self.count(5) if self.chance() else self.scalar_of(self.any_size()))

        low, high = bound([0, 0, 1, -2, -99]), bound([-1, 3, 2**62, 2**62])
        y = self.Slice(x.name, *((low, high) if step > 0 else (high, low)), [axis], [step])
        return Array(y, replaced(x.shape, axis, self.new_size(most(x.shape[axis]))), x.is_exact)

    def pad(self, x):
        axis = self.axis(x)
        y = self.Pad(x.name, self.sizes(self.count(2), self.count(2)), 0.5, [axis])
        shape = replaced(x.shape, axis, self.new_size(most(x.shape[axis]) + 4))
        return Array(y, shape, x.is_exact)

    def tile(self, x):
        axis = self.axis(x)
        repeats = replaced([1] * len(x.shape), axis, self.count(2))
        shape = replaced(x.shape, axis, self.new_size(most(x.shape[axis]) * 2))
        return Array(self.Tile(x.name, self.sizes(*repeats)), shape, x.is_exact)

    def split(self, x):
        axis = self.axis(x)
        whole = self.scalar_of(x.shape[axis])
        first = self.Div(whole, self.random.choice([2, 3]))
        parts = self.Split(x.name, self.sizes(first, self.Sub(whole, first)), axis=axis, outputs=2)
        if self.chance():
            return Array(self.Concat(self.Neg(parts[1]), parts[0], axis=axis), x.shape, x.is_exact)
        shape = replaced(x.shape, axis, self.new_size(most(x.shape[axis])))
        return Array(self.random.choice(parts), shape, x.is_exact)

    def concat(self, x):
        axis = self.axis(x)
        others = replaced(x.shape, axis, None)
        fitting = [y for y in self.arrays if replaced(y.shape, axis, None) == others]
        parts = [x, *self.random.choices([y for y in fitting if len(y.shape) > axis], k=2)]
        parts = self.random.sample(parts, self.random.randint(2, 3))
        total = sum(most(part.shape[axis]) for part in parts)
        is_fixed = all(isinstance(part.shape[axis], int) for part in parts)
        shape = replaced(x.shape, axis, total if is_fixed else self.new_size(total))
        return Array(self.Concat(*[part.name for part in parts], axis=axis), shape)

    def reduce(self, x):
        axis, keeps = self.axis(x), self.chance()
        y = self.Tanh(self.ReduceSum(self.Mul(x.name, 0.1), [axis], keepdims=keeps))
        return Array(y, replaced(x.shape, axis, *[1] * keeps))

    def fill(self, x):
        """An array that follows from the sizes alone."""
        value = helper.make_tensor("value", TensorProto.FLOAT, [1], [0.25])
        filled = self.ConstantOfShape(self.list_of(x.shape), value=value)
        return self.add_positions(Array(filled, x.shape))

    def layer(self, x):
        if not isinstance(x.shape[-1], int) or x.shape[-1] > 64:
            return None
        width = self.random.choice([1, 3, 4, 8])
        y = self.MatMul(x.name, self.weights(x.shape[-1], width))
        y = self.Add(y, self.weights(width)) if self.chance() else y
        return Array(self.Relu(y) if self.chance() else y, (*x.shape[:-1], width))

    def product(self, x):
        rank = len(x.shape)
        if rank < 2 or math.prod(map(most, x.shape)) * most(x.shape[-2]) > MOST_ELEMENTS:
            return None
        y = self.random.choice([y for y in self.arrays if y.shape == x.shape])
        keys = self.Transpose(y.name, perm=[*range(rank - 2), rank - 1, rank - 2])
        scores = self.Mul(self.MatMul(self.Tanh(x.name), keys), 0.25)
        if self.chance():
            return Array(self.Tanh(scores), (*x.shape[:-1], x.shape[-2]))
        return Array(self.MatMul(self.Softmax(scores), y.name), x.shape)

    def convolution(self, x):
        if len(x.shape) not in (3, 4) or not isinstance(x.shape[1], int) or x.shape[1] > 16:
            return None
        spatial, stride = len(x.shape) - 2, self.random.choice([1, 1, 2])
        kernel, width = self.random.choice([1, 3]), self.random.choice([x.shape[1], 4])
        # A window must fit, even on an empty image.
        y = self.Conv(
            self.Pad(x.name, [0, 0, *[1] * spatial] + [0] * len(x.shape)),
            self.weights(width, x.shape[1], *[kernel] * spatial) / kernel,
            self.weights(width),
            pads=[kernel // 2] * 2 * spatial,
            strides=[stride] * spatial,
        )
        sizes = [self.new_size(most(size) + 1) for size in x.shape[2:]]
        return Array(self.Relu(y) if self.chance() else y, (x.shape[0], width, *sizes))

    def norm(self, x):
        if not isinstance(x.shape[-1], int):
            return None
        y = self.Sub(x.name, self.ReduceMean(x.name, [-1])) if self.chance() else x.name
        y = self.Div(y, self.Sqrt(self.Add(self.ReduceMean(self.Pow(y, 2.0), [-1]), 0.1)))
        return Array(self.Add(self.Mul(y, self.weights(x.shape[-1])), self.partner(x)), x.shape)

    def positives(self, x):
        if not x.is_exact:
            return None
        places = self.Transpose(self.NonZero(self.Greater(x.name, 0.0)))
        size = self.new_size(math.prod(map(most, x.shape)))
        if self.chance():
            return Array(self.Cast(places, to=TensorProto.FLOAT), (size, len(x.shape)), True)
        return Array(self.GatherND(x.name, places), (size,), True)

    def top(self, x):
        axis = self.axis(x)
        k = self.Min(self.count(4), self.scalar_of(x.shape[axis]))
        y, _ = self.TopK(x.name, self.sizes(k), axis=axis, outputs=2)
        return Array(y, replaced(x.shape, axis, self.new_size(4)), x.is_exact)

    def range(self, _x):
        numbers = self.Range(self.count(2), self.count(7), self.random.choice([1, 2]))
        return Array(self.Cast(numbers, to=TensorProto.FLOAT), (self.new_size(7),), True)

    def sequence(self, x):
        axis = self.axis(x)
        # ONNX Runtime joins no empty sequence.
        longer = self.Pad(x.name, [1, 0], 1.0, [axis])
        parts = self.SplitToSequence(longer, self.random.choice([1, 2]), axis=axis)
        parts = self.SequenceInsert(parts, x.name, *[0] * self.chance())
        if self.chance():
            parts = self.SequenceErase(parts, self.Neg(self.count(1)))
        y = (
            self.SequenceAt(parts, -1)
            if self.chance()
            else self.ConcatFromSequence(parts, axis=axis)
        )
        return Array(y, replaced(x.shape, axis, self.new_size(2 * most(x.shape[axis]) + 2)))

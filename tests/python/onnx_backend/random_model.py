"""Draws whole models, whose graphs may hold subgraphs and call functions."""

from graph_builder import OPSETS, info
from onnx import AttributeProto, TensorProto, helper
from random_graph import Array, RandomGraph, Size, most, replaced

LARGEST_SIZE = 12


class NestedGraph(RandomGraph):
    def __init__(self, random, arrays, depth, outer=None):
        super().__init__(random, arrays, outer)
        self.depth = depth

    def steps(self):
        nesting = [self.choice, self.choice, self.loop, self.scan, self.call]
        return super().steps() + nesting * (self.depth > 0)

    def inner(self, *parameters):
        return NestedGraph(self.random, [*self.arrays, *parameters], self.depth - 1, self)

    def like(self, x):
        """Grows, and returns the name of a new array of x's shape."""
        last = self.grow(self.random.randint(0, 4))
        y = self.random.choice([y for y in self.arrays if y.shape == x.shape][-2:])
        return self.Add(y.name, self.summary(last)) if self.chance(0.7) else self.Identity(y.name)

    def choice(self, x):
        axis, keeps_shape = self.axis(x), self.chance()
        branches = {}
        for key in ("then_branch", "else_branch"):
            inner = self.inner()
            y = inner.like(x)
            if not keeps_shape:
                y = inner.Slice(y, inner.sizes(inner.count(2)), [99999], [axis])
            other = inner.Identity(self.random.choice(inner.arrays).name)
            branches[key] = inner.graph([], [info(y), info(inner.Reshape(other, [-1]))])
        y, flat = self.If(self.Equal(self.count(1), 0), outputs=2, **branches)
        size = x.shape[axis] if keeps_shape else self.new_size(most(x.shape[axis]))
        if self.chance():
            y = self.Add(y, self.summary(Array(flat, ())))
        return Array(y, replaced(x.shape, axis, size))

    def loop(self, x):
        """It carries an array of one shape, one that grows, and a sequence."""
        axis = self.axis(x)
        turn, going, parts = self.name(), self.name(), self.name()
        state = Array(self.name(), x.shape)
        size = 4 * most(x.shape[axis])
        grown = Array(self.name(), replaced(x.shape, axis, self.new_size(size)))
        body = self.inner(grown, state)
        y = body.like(state)
        stops = body.Less(turn, body.count(2)) if self.chance() else body.Identity(going)
        results = [info(stops, bool), info(y), info(body.Concat(grown.name, y, axis=axis))]
        results.append(self.sequence_info(body.SequenceInsert(parts, state.name)))
        results.append(info(body.Mul(y, body.Cast(turn, to=TensorProto.FLOAT))))
        parameters = [info(turn, "int64", []), info(going, bool, []), info(state.name)]
        parameters += [info(grown.name), self.sequence_info(parts)]
        which = self.random.randrange(4)
        # Without a turn, the shape of a stack is a matter of inference.
        turns = self.Add(self.count(2), 1) if which == 3 else self.count(3)
        initial = (x.name, x.name, self.SequenceConstruct(x.name))
        y = self.Loop(turns, True, *initial, body=body.graph(parameters, results), outputs=4)[which]
        if which == 2:
            y = self.ConcatFromSequence(y, axis=axis)
        longer = replaced(x.shape, axis, self.new_size(size))
        return Array(y, [x.shape, longer, longer, (self.new_size(3), *x.shape)][which])

    @staticmethod
    def sequence_info(name):
        return helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)

    def scan(self, x):
        if len(x.shape) < 2 or most(x.shape[axis := self.axis(x)]) > 2 * LARGEST_SIZE:
            return None
        # ONNX Runtime scans no empty array.
        rank = len(x.shape)
        widths = [int(not isinstance(size, int)) for size in x.shape]
        sizes = [
            size if isinstance(size, int) else self.new_size(size.most + 1) for size in x.shape
        ]
        x = Array(self.Pad(x.name, widths + [0] * rank, 1.0), tuple(sizes), x.is_exact)
        self.arrays.append(x)
        shape = replaced(x.shape, axis)
        state, row = Array(self.name(), shape), Array(self.name(), shape, x.is_exact)
        body = self.inner(state, row)
        y = body.Tanh(body.Add(body.Mul(state.name, 0.3), body.Mul(body.like(row), 0.3)))
        out_axis = self.axis(x)
        results = [info(name, shape=[None] * (rank - 1)) for name in (y, body.Neg(y))]
        last, stack = self.Scan(
            self.ConstantOfShape(self.list_of(shape)),
            x.name,
            body=body.graph([info(state.name), info(row.name)], results),
            num_scan_inputs=1,
            scan_input_axes=[axis],
            scan_input_directions=[int(self.chance())],
            scan_output_axes=[out_axis],
            scan_output_directions=[int(self.chance())],
            outputs=2,
        )
        stacked = (*shape[:out_axis], x.shape[axis], *shape[out_axis:])
        return Array(last, shape) if self.chance() else Array(stack, stacked)

    def call(self, x):
        """Calls a new function twice, with an attribute and with its default."""
        parameter = Array(self.name(), x.shape)
        body = NestedGraph(self.random, [parameter], self.depth - 1, self)
        y = body.LeakyRelu(body.like(parameter))
        body.nodes[-1].attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
        name, default = self.name(), helper.make_attribute("slope", 0.5)
        self.functions.append(
            helper.make_function(
                "local", name, [parameter.name], [y], body.nodes, OPSETS, None, [default]
            )
        )
        once = self.add(name, x.name, domain="local", slope=0.25)
        return Array(self.add(name, once, domain="local"), x.shape)


def random_model(random, depth):
    """Returns the model, and a function from three sizes to its inputs."""
    sizes = [Size(name, LARGEST_SIZE) for name in "abc"]
    inputs = []
    for index in range(random.randint(1, 3)):
        shape = random.choices([*sizes, *sizes, 1, 2, 3, 4], k=random.randint(1, 4))
        if len(shape) > 1 and random.random() < 0.6:
            shape[random.choice([1, -1])] = random.choice([3, 4])
        inputs.append(Array(f"x{index}", tuple(shape), True))
    graph = NestedGraph(random, inputs, depth)
    last = graph.grow(random.randint(3, 20))
    outputs = [last, *random.choices(graph.arrays, k=random.randint(0, 3))]

    def declared(x):
        return info(x.name, shape=[getattr(size, "name", size) for size in x.shape])

    def feeds_of(numbers):
        known = dict(zip(sizes, numbers, strict=True))
        return {x.name: graph.weights(*[known.get(size, size) for size in x.shape]) for x in inputs}

    results = [info(graph.Identity(y.name)) for y in outputs]
    return graph.model(list(map(declared, inputs)), results), feeds_of

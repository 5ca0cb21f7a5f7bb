"""Attention with masks as exporters make them, and with masks that only look like those."""

import numpy as np
import pytest
from graph_builder import Builder, check, info, random_of, seeds
from onnx import TensorProto, helper

HEADS, SIZE, LONGEST = 2, 4, 24
LOWEST = float(np.finfo("float32").min)
FLOAT, BOOL, INT32 = TensorProto.FLOAT, TensorProto.BOOL, TensorProto.INT32


class RandomAttention(Builder):
    def __init__(self, random):
        super().__init__()
        self.pick = lambda *choices: random.choice(choices)
        self.has_cache = self.pick(False, True)
        self.low = self.pick(LOWEST, LOWEST, -np.inf, -1e9)
        self.keys, self.values = "k", "v"
        if self.has_cache:
            self.keys = self.Concat("past_k", "k", axis=2)
            self.values = self.Concat("past_v", "v", axis=2)
        self.batch, self.new = self.size("q", 0), self.size("q", 2)
        self.total = self.pick(self.size(self.keys, 2), self.size("padding", 1))
        self.past = self.pick(self.Sub(self.total, self.new), self.size("past_k", 2))

    def full(self, value, *sizes):
        element = helper.make_tensor("value", FLOAT, [1], [value])
        return self.ConstantOfShape(self.sizes(*sizes), value=element)

    def shift(self):
        """The last key that the first query sees."""
        other = self.Add(self.past, self.pick(-1, 1, 2))
        return self.pick(*[self.past] * 5, self.constant(0), other)

    def by_comparison(self):
        shift = self.shift()
        rows = self.pick(
            self.Range(shift, self.Add(shift, self.new), 1),
            self.Add(self.Range(0, self.new, 1), shift),
        )
        columns = self.pick(
            self.Range(0, self.total, 1),
            self.Slice(np.arange(LONGEST), [0], self.sizes(self.total)),
        )
        if self.pick(False, False, True):
            rows, columns = self.Cast(rows, to=INT32), self.Cast(columns, to=INT32)
            return self.LessOrEqual(columns, self.Unsqueeze(rows, [1]))
        rows = self.pick(self.Unsqueeze(rows, [1]), self.Reshape(rows, [-1, 1]))
        causal = self.pick(
            self.LessOrEqual(columns, rows),
            self.Less(columns, self.Add(rows, 1)),
            self.Not(self.Greater(columns, rows)),
            self.GreaterOrEqual(self.Sub(rows, columns), 0),
        )
        window = self.Greater(columns, self.Sub(rows, self.pick(2, 5, 4096)))
        return self.pick(*[causal] * 5, self.And(causal, window), self.Or(causal, window), window)

    def by_triangle(self):
        ones = self.full(1, self.new, self.total)
        return self.pick(
            self.Cast(self.Trilu(ones, self.shift(), upper=0), to=BOOL),
            self.Equal(self.Trilu(ones, self.Add(self.shift(), 1)), 0.0),
        )

    def by_table(self):
        table = np.tri(LONGEST, k=self.pick(0, 0, 0, 1, -1), dtype=self.pick(bool, "float32"))
        first = self.pick(self.past, self.past, self.constant(0))
        ends = self.sizes(self.Add(first, self.new), self.total)
        return self.Cast(self.Slice(table[None, None], self.sizes(first, 0), ends, [2, 3]), to=BOOL)

    def causal(self):
        """Whether each query may see each key."""
        return self.pick(self.by_comparison, self.by_comparison, self.by_triangle, self.by_table)()

    def padding(self):
        return self.perhaps_expanded(self.Cast(self.Unsqueeze("padding", [1, 2]), to=BOOL))

    def perhaps_expanded(self, mask):
        return self.pick(mask, self.Expand(mask, self.sizes(self.batch, 1, self.new, self.total)))

    def addend(self, sees):
        forms = [self.Where(sees, 0.0, self.low), self.Where(self.Not(sees), self.low, 0.0)]
        if np.isfinite(self.low):
            inverse = self.Sub(1.0, self.Cast(sees, to=FLOAT))
            forms.append(self.Mul(inverse, self.low))
            forms.append(self.Where(self.Cast(inverse, to=BOOL), self.low, inverse))
        return self.pick(*forms)

    def one_addend(self):
        causal, padding = self.perhaps_expanded(self.causal()), self.padding()
        hides_later = self.addend(causal)
        mask = self.pick(
            hides_later,
            self.addend(padding),
            self.addend(self.And(causal, padding)),
            self.Add(hides_later, self.addend(padding)),
            self.Min(hides_later, self.addend(padding)),
            self.Where(padding, hides_later, self.low),
            self.Where(
                self.Equal(self.Add(hides_later, self.Cast(padding, to=FLOAT)), 0.0),
                self.low,
                hides_later,
            ),
        )
        return self.pick(mask, mask, self.Slice(mask, [0], self.sizes(self.total), [-1]))

    def masked(self, scores):
        def adds(scores, mask):
            return self.Add(*self.pick((scores, mask), (mask, scores)))

        def selects(scores, sees):
            return self.pick(
                self.Where(sees, scores, self.low), self.Where(self.Not(sees), self.low, scores)
            )

        return self.pick(
            lambda: adds(scores, self.one_addend()),
            lambda: adds(scores, self.one_addend()),
            lambda: selects(scores, self.causal()),
            lambda: selects(scores, self.And(self.causal(), self.padding())),
            lambda: adds(selects(scores, self.causal()), self.addend(self.padding())),
            lambda: selects(adds(scores, self.addend(self.padding())), self.causal()),
            lambda: selects(adds(scores, self.addend(self.causal())), self.padding()),
            lambda: selects(selects(scores, self.causal()), self.padding()),
            lambda: adds(adds(scores, self.addend(self.causal())), self.addend(self.padding())),
        )()

    def attend(self, queries):
        keys = self.Transpose(self.keys, perm=[0, 1, 3, 2])
        scores = self.pick(
            self.Div(self.MatMul(queries, keys), 2.0),
            self.MatMul(self.Mul(queries, 0.7), self.Mul(keys, 0.7)),
        )
        weights = self.Softmax(self.masked(scores))
        weights = self.pick(weights, self.Where(self.IsNaN(weights), 0.0, weights))
        return self.MatMul(weights, self.values)

    def finish(self, y):
        inputs = [info(name, shape=["batch", HEADS, "new", SIZE]) for name in "qkv"]
        inputs += [info(f"past_{name}", shape=["batch", HEADS, "past", SIZE]) for name in "kv"]
        return self.model([*inputs, info("padding", "int64", ["batch", "total"])], [info(y)])

    def feeds(self, generator, batch, new, past):
        past *= self.has_cache
        lengths = {"q": new, "k": new, "v": new, "past_k": past, "past_v": past}
        feeds = {
            name: generator.normal(size=(batch, HEADS, length, SIZE)).astype("float32")
            for name, length in lengths.items()
        }
        # Each sequence is padded on the left, on the right, everywhere or nowhere.
        seen = np.arange(past + new) >= generator.integers(-2, past + new + 1, (batch, 1))
        feeds["padding"] = np.array(seen[:, :: self.pick(1, 1, -1)], "int64")
        return feeds


@pytest.mark.parametrize("seed", seeds(80))
def test_masks(seed):
    random = random_of(seed)
    graph = RandomAttention(random)
    model = graph.finish(graph.attend("q"))
    sizes = [(1, 1, 0), (1, 1, 5), (2, 1, 1), (2, 2, 2), (3, 4, 0), (2, 7, 3), (4, 4, 4), (0, 3, 1)]
    random.shuffle(sizes)
    generator = np.random.default_rng(seed)
    ours = check(model, [graph.feeds(generator, *each) for each in sizes])

    later = [(random.randint(2, 5), new, random.randint(2, 9)) for new in range(6, 14)]
    profiles = [ours.profile(graph.feeds(generator, *each)) for each in later]
    assert sum(profile.compile_seconds > 0 for profile in profiles) <= 3
    # A selection of -1e9 does not hide every score, so it is left alone.
    assert graph.low == -1e9 or "softmax" not in [step.op for step in profiles[-1]]

// Seeded random graphs give the same results with the passes on and off.
#include <set>

#include "harness/harness.h"
#include "networks/builder.h"

namespace dnnl_ops::test {
namespace {

// Grows a graph of rank-4 values, mostly from the latest one.
class Grower {
 public:
  explicit Grower(uint64_t seed) : b(seed) {
    for (dim_t left = random_.Int(1, 2); left > 0; --left) {
      const TShape shape{random_.Int(1, 2), random_.Size(18), random_.Int(1, 6), random_.Int(1, 6)};
      const Layout layout = random_.Pick({Layout::Plain(shape), Layout::ChannelsLast(shape),
                                          Layout::Blocked(shape, 8),
                                          Layout::Permuted(shape, random_.Permutation(4))});
      Tensor data = random_.Normal(shape);
      if (random_.OneIn(5)) random_.Poison(&data);
      symbols_.push_back(b.Input(ToArray(data, layout)));
    }
    for (dim_t left = random_.Int(1, 24); left > 0; --left) {
      const Symbol x = random_.OneIn(5) ? Any() : symbols_.back();
      const auto grow = random_.Pick(
          {&Grower::Layer, &Grower::Layer, &Grower::Activation, &Grower::Norm, &Grower::Combine,
           &Grower::Combine, &Grower::Join, &Grower::Rearrange, &Grower::Narrow, &Grower::Pool});
      symbols_.push_back((this->*grow)(x));
    }
    b.Output(symbols_.back());
    while (random_.OneIn(2)) b.Output(Any());
  }

  Builder b;

 private:
  Symbol Any() { return symbols_[random_.Bits() % symbols_.size()]; }
  // An earlier value of that shape, or else a constant.
  Symbol AnyOfShape(const TShape& shape) {
    for (int attempt = 0; attempt < 8; ++attempt) {
      if (const Symbol other = Any(); other.shape == shape) return other;
    }
    return b.Weight(shape);
  }

  Symbol Layer(const Symbol& x) {
    const dim_t filters = random_.OneIn(2) ? x.shape[1] : random_.Size(18);
    if (random_.OneIn(5)) return b.Add("matmul", {x, b.Weight({x.shape[3], random_.Int(1, 6)})});
    if (random_.OneIn(5))
      return b.Add("FullyConnected", {x}, {{"num_hidden", Text(x.shape[3])}, {"flatten", "False"}});
    const dim_t side = random_.Pick({1, 3});
    return b.Add(random_.OneIn(4) ? "Deconvolution" : "Convolution", {x},
                 {{"kernel", Text(TShape{side, side})},
                  {"pad", Text(TShape{side / 2, side / 2})},
                  {"num_filter", Text(filters)},
                  {"num_group", Text(filters == x.shape[1] && random_.OneIn(3) ? filters : 1)},
                  {"no_bias", Flag(random_.OneIn(2))}});
  }

  Symbol Activation(const Symbol& x) {
    if (random_.OneIn(5)) return b.Add("clip", {x}, {{"a_min", "-0.3"}, {"a_max", "1"}});
    if (random_.OneIn(5))
      return b.Add("Activation", {x}, {{"act_type", random_.Pick({"relu", "tanh", "softrelu"})}});
    return b.Add(random_.Pick({"relu", "sigmoid", "gelu", "silu", "hard_swish", "LeakyReLU",
                               "Dropout", "_copy", "ones_like"}),
                 {x});
  }

  Symbol Norm(const Symbol& x) {
    if (random_.OneIn(3)) return b.Add("softmax", {x}, {{"axis", Text(random_.Int(0, 3))}});
    return b.Add(
        "BatchNorm", {x},
        {{"axis", Text(random_.Pick({1, 1, 1, 3}))}, {"fix_gamma", Flag(random_.OneIn(2))}});
  }

  Symbol Combine(const Symbol& x) {
    if (random_.OneIn(2))
      return b.Add(
          random_.Pick({"elemwise_add", "broadcast_add", "broadcast_sub", "broadcast_maximum"}),
          {AnyOfShape(x.shape), x});
    TShape shape = x.shape;
    for (int axis = 0; axis < 4; ++axis)
      shape[axis] = random_.OneIn(axis == 1 ? 5 : 1) && !random_.OneIn(6) ? 1 : shape[axis];
    Symbol other = AnyOfShape(shape);
    if (random_.OneIn(5)) other = b.Add("broadcast_to", {other}, {{"shape", Text(x.shape)}});
    return b.Add(random_.Pick({"broadcast_add", "broadcast_mul"}), {x, other});
  }

  Symbol Join(const Symbol& x) {
    if (x.shape.Size() > 2000) return x;
    return b.Add("Concat", {x, AnyOfShape(x.shape)},
                 {{"num_args", "2"}, {"dim", Text(random_.Int(0, 3))}});
  }

  Symbol Rearrange(const Symbol& x) {
    if (random_.OneIn(2)) return b.Add("transpose", {x}, {{"axes", Text(random_.Permutation(4))}});
    if (random_.OneIn(3))
      return b.Add("SwapAxis", {x}, {{"dim1", Text(random_.Int(-4, 3))}, {"dim2", "2"}});
    const TShape& s = x.shape;
    return b.Add("Reshape", {x},
                 {{"shape", Text(random_.Pick<TShape>({{s[0], s[1], 1, s[2] * s[3]},
                                                       {s[0] * s[1], 1, s[2], s[3]},
                                                       {1, s[2], s[0] * s[1], s[3]},
                                                       {s[3], s[2], s[1], s[0]}}))}});
  }

  Symbol Narrow(const Symbol& x) {
    const auto axis = static_cast<int>(random_.Int(0, 3));
    const dim_t size = x.shape[axis];
    const dim_t begin = random_.Int(0, size - 1);
    if (size % 2 == 0 && random_.OneIn(2)) {
      const std::vector<Symbol> parts =
          b.AddAll("SliceChannel", {x}, {{"num_outputs", "2"}, {"axis", Text(axis)}});
      symbols_.push_back(parts[0]);
      return parts[1];
    }
    if (random_.OneIn(2))
      return b.Add("slice_axis", {x},
                   {{"axis", Text(axis)}, {"begin", Text(begin - size)}, {"end", "None"}});
    return b.Add("slice", {x},
                 {{"begin", Text("(None,", random_.Int(0, x.shape[1] - 1), ")")},
                  {"end", "(None,None)"},
                  {"step", Text("(1,", random_.Pick({1, 2, -1}), ")")}});
  }

  Symbol Pool(const Symbol& x) {
    if (random_.OneIn(3))
      return b.Add("mean", {x}, {{"axis", Text(random_.Int(0, 3))}, {"keepdims", "True"}});
    return b.Add(
        "Pooling", {x},
        {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"pool_type", random_.Pick({"max", "avg"})}});
  }

  Random& random_ = b.random;
  std::vector<Symbol> symbols_;
};

TEST(RandomGraphs, AgreeWithThePassesOnAndOff) {
  constexpr int kCount = 600;
  const std::vector<int> numbers = CaseNumbers(kCount);
  std::set<std::string> reached;
  for (const int number : numbers) {
    SCOPED_TRACE(RerunCommand(number));
    SetCrashNote(RerunCommand(number));
    const std::vector<std::string> operators = OperatorsOf(Grower(CaseSeed(number)).b.Check());
    reached.insert(operators.begin(), operators.end());
    if (HasFailure()) return;
  }
  if (numbers.size() < kCount) return;
  for (const char* op :
       {"FusedConvolution", "FusedDeconvolution", "FusedFullyConnected", "reorder", "_copy"})
    EXPECT_EQ(reached.count(op), 1) << op;
}

}  // namespace
}  // namespace dnnl_ops::test

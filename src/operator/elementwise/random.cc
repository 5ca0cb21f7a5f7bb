// Arrays of random numbers. They are drawn in plain order, so that a seed gives the same ones in
// every layout.
#include "dnnl_ops/ops/random.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/lasting.h"
#include "operator/elementwise/table.h"
#include "operator/prelude.h"
#include "operator/seed.h"
#include "primitive/elementwise/random.h"
#include "runtime/parallel.h"

namespace dnnl_ops {
namespace {

enum Distribution { kUniform, kNormal };

constexpr Traits kDraws = traits::kPlain.Drawing([](const NodeAttrs&, bool) { return true; })
                              .WithGradient(Gradient::kZero);

std::any DeclareSeedAndFill(Fields& fields, RandomParam& param) {
  fields.Optional("seed", param.seed,
                  "With a seed every call gives the same numbers. None draws from the call's "
                  "seed, or else from the process's sequence.");
  fields.Fill(param);
  return param;
}

uint64_t SeedOf(const Call& call) {
  const std::optional<dim_t>& seed = call.param<RandomParam>().seed;
  return seed ? static_cast<uint64_t>(*seed) : DrawSeed(call.ctx());
}

std::any Parse(Distribution distribution, bool like, Fields& fields) {
  RandomParam param;
  if (distribution == kUniform) {
    fields.Optional("low", param.low, "The lower bound.");
    fields.Optional("high", param.high, "The upper bound, which only rounding reaches.");
  } else {
    fields.Optional("loc", param.loc, "The mean.");
    fields.Optional("scale", param.scale, "The standard deviation.");
  }
  if (!like) fields.Optional("shape", param.shape, "The shape. None is that of a given output.");
  fields.Optional("dtype", param.dtype,
                  like ? "A floating type. None is that of the data."
                       : "A floating type. None is that of a given output, or else float32.",
                  TypeChoices());
  return DeclareSeedAndFill(fields, param);
}

template <int kInputs>
Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<RandomParam>(attrs);
  if (param.shape) param.shape->Size();
  if (param.dtype) TypeSize(*param.dtype);
  Require(param.scale >= 0, "scale must be at least 0, not ", param.scale);
  return {{"data", kInputs}, {"output", 1}};
}

void Shapes(Node& node) {
  const auto& shape = node.param<RandomParam>().shape;
  Require(shape || !node.infers(), "the attribute shape is needed unless an output is given");
  if (shape) node.OutputShapeIs(0, *shape);
}

void Types(Node& node) {
  const int usual =
      node.input_count() > 0 ? node.Type(0) : node.FindOutputType(0).value_or(kFloat32);
  const int dtype = node.param<RandomParam>().dtype.value_or(usual);
  Require(IsFloat(dtype), "the output must have a floating type, not ", TypeName(dtype));
  node.OutputTypeIs(0, dtype);
}

void Draw(Distribution distribution, Call& call) {
  const auto& param = call.param<RandomParam>();
  const int dtype = *call.FindOutputType(0);
  const auto count = static_cast<int64_t>(call.FindOutputShape(0)->Size());
  void* output = call.Write(0, Form::Plain());
  if (distribution == kUniform) {
    RunUniform(dtype, SeedOf(call), param.low, param.high, output, count);
  } else {
    RunNormal(dtype, SeedOf(call), param.loc, param.scale, output, count);
  }
}

template <Distribution kDistribution, bool kLike>
constexpr Op Row(const char* name, const char* aliases, const char* description) {
  return {name,
          aliases,
          description,
          kDraws,
          [](Fields& fields) { return Parse(kDistribution, kLike, fields); },
          SignatureOf < kLike ? 1 : 0 >
          , kLike ? SameShapes : Shapes, Types, [](Call& call) { Draw(kDistribution, call); }};
}

std::any ParseMultinomial(Fields& fields) {
  RandomParam param;
  fields.Optional(
      "shape", param.shape,
      "The draws from each distribution, whose axes take the place of the data's last.");
  fields.Optional("dtype", param.dtype, "The type of the output. None is int32.", TypeChoices());
  return DeclareSeedAndFill(fields, param);
}

void MultinomialShapes(Node& node) {
  const TShape& data = node.Shape(0);
  Require(data.ndim() >= 1 && data[data.ndim() - 1] > 0, "data ", data,
          " must have a last axis with at least one class");
  TShape shape(data.begin(), data.end() - 1);
  for (const dim_t size : node.param<RandomParam>().shape.value_or(TShape())) shape.push_back(size);
  node.OutputShapeIs(0, shape.ndim() > 0 ? shape : TShape{1});
}

// Each draw is the first class whose running sum lies above a uniform share of the total.
void Multinomial(Call& call) {
  const int64_t classes = call.Shape(0)[call.Shape(0).ndim() - 1];
  const int64_t rows = call.Size(0) / classes;
  const auto count = static_cast<int64_t>(call.FindOutputShape(0)->Size());
  const auto* chances = static_cast<const double*>(call.ReadAs(0, Form::Plain(), kFloat64));
  auto* sums = call.scratch().Take<double>(call.Size(0));
  for (int64_t row = 0; row < rows; ++row) {
    double total = 0;
    for (int64_t at = row * classes; at < (row + 1) * classes; ++at) {
      if (chances[at] < 0) call.Refuse(StrCat("the probability ", chances[at], " is negative"));
      sums[at] = total += chances[at];
    }
    if (!std::isnormal(total)) call.Refuse(StrCat("a row's probabilities add up to ", total));
  }
  auto* shares = call.scratch().Take<double>(count);
  RunUniform(kFloat64, SeedOf(call), 0, 1, shares, count);
  auto* output = static_cast<int64_t*>(call.WriteAs(0, Form::Plain(), kInt64));
  ParallelFor(count, 50 * count, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      const double* first = sums + at / (count / rows) * classes;
      const double* last = first + classes - 1;
      output[at] = std::upper_bound(first, last, shares[at] * *last) - first;
    }
  });
}

constexpr Op kRows[] = {
    Row<kUniform, false>("_random_uniform", "random_uniform uniform",
                         "Uniform numbers from low to high, in 2^24 steps."),
    Row<kNormal, false>("_random_normal", "random_normal normal",
                        "Normal numbers, with the precision of float32."),
    Row<kUniform, true>("_random_uniform_like", "",
                        "_random_uniform in the shape of the data, which is not read."),
    Row<kNormal, true>("_random_normal_like", "",
                       "_random_normal in the shape of the data, which is not read."),
    {"_sample_multinomial", "sample_multinomial",
     "Draws classes, with replacement. The data's last axis holds their probabilities, which are "
     "divided by their sum. One draw from a vector has the shape (1,).",
     kDraws, ParseMultinomial, SignatureOf<1>, MultinomialShapes,
     [](Node& node) {
       node.FloatType(0);
       node.OutputTypeIs(0, node.param<RandomParam>().dtype.value_or(kInt32));
     },
     Multinomial},
};

const OpTable& Table() {
  return Lasting([] {
    auto made = std::make_unique<OpTable>("an operator that draws random numbers");
    for (const Op& op : kRows) made->Add(op);
    return made;
  });
}

}  // namespace

OpList RandomOperators() { return Table().List(); }

DNNL_OPS_DEFINE_FUNCTION(DNNLRandomForward, Table().Forward(attrs))

}  // namespace dnnl_ops

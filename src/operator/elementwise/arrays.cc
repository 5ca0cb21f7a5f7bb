#include "operator/elementwise/arrays.h"

#include "primitive/elementwise/binary.h"
#include "primitive/reduction/reduce.h"

namespace dnnl_ops {
namespace {

// That of an input of this rank: at best one of this very shape, then a dense one, then one that is
// not plain.
Form InheritedForm(const Call& call, const TShape& shape) {
  int best = -1;
  int best_merit = -1;
  for (int i = 0; i < call.input_count(); ++i) {
    const Layout* layout = call.LayoutOf(i);
    if (layout == nullptr || layout->shape().ndim() != shape.ndim()) continue;
    const int merit = 4 * (layout->shape() == shape) + 2 * layout->IsDense() + !layout->IsPlain();
    if (merit <= best_merit) continue;
    best = i;
    best_merit = merit;
  }
  return best < 0 ? Form::Plain() : call.FormOf(best);
}

// `shape` with the rank of out_grad.
TShape Aligned(const Call& call, const TShape& shape) {
  TShape aligned(call.Shape(0).ndim() - shape.ndim(), 1);
  for (const dim_t size : shape) aligned.push_back(size);
  return aligned;
}

// Memory for a gradient's sums, with its axes in the order of `form`.
MapOutput TakeSums(Call& call, int output, const TShape& shape, Form form) {
  const TShape& own_shape = *call.FindOutputShape(output);
  // The shapes differ only for a vector.
  const Layout* layout =
      call.Keep(shape == own_shape ? form.For(Aligned(call, shape)) : Layout::Plain(own_shape));
  const int dtype = ComputeType(call.dtype());
  return {call.scratch().TakeBytes(layout->Size() * TypeSize(dtype)), dtype, layout};
}

MapInput AsInput(const MapOutput& array) { return {array.data, array.dtype, array.layout}; }

MapInput SumOfMap(Call& call, int output, const TShape& shape, const MapInputs& inputs,
                  const MapFunction& map) {
  const Form form = call.FormOf(0).Unblocked();
  const MapOutput sums = TakeSums(call, output, shape, form);
  RunMapSum(map, inputs, form.For(call.Shape(0)), sums.dtype, sums.data, Aligned(call, shape));
  return AsInput(sums);
}

MapInput Sum(Call& call, int output, const TShape& shape, const MapInput& terms) {
  if (!terms.layout->IsDense() || terms.layout->block() > 1 || IsFloat8(terms.dtype)) {
    return SumOfMap(call, output, shape, {terms},
                    [](const MapInputs& in, const MapOutput& out) { RunCopy(in[0], out); });
  }
  const MapOutput sums = TakeSums(call, output, shape, Form::Like(*terms.layout));
  RunReduceSum(terms.dtype, terms.data, *terms.layout, sums.dtype, sums.data, Aligned(call, shape));
  return AsInput(sums);
}

MapOutput OpenGradient(Call& call, int output) {
  // A later gradient may need the input that this one would overwrite.
  return WriteForMap(call, output, call.Wants(output + 1) ? InPlace::kNo : InPlace::kYes);
}

}  // namespace

MapInput ReadForMap(Call& call, int input, int rank) {
  const Layout* own = call.LayoutOf(input);
  const Source source = call.ReadWithLayout(
      input, own && CanMap(*own, rank) ? Form::Like(*own) : call.FormOf(input).Unblocked());
  return {source.data, call.Type(input), source.layout};
}

MapInput ReadReshaped(Call& call, int input, const TShape& shape) {
  return {call.Read(input, Form::Plain()), call.Type(input), call.Keep(Layout::Plain(shape))};
}

MapOutput WriteForMap(Call& call, int output, InPlace in_place) {
  const TShape& shape = *call.FindOutputShape(output);
  const int dtype = *call.FindOutputType(output);
  Form form = InheritedForm(call, shape);
  if (!call.Adds(output)) form = call.OutputForm(output, form);
  if (form.block() > 1 && shape[1] % form.block() != 0) form = form.Unblocked();
  if (call.Adds(output)) return {call.Write(output, form), dtype, call.Keep(form.For(shape))};
  const Sink sink = call.WriteOrAdd(output, form, in_place);
  return {sink.data, dtype, sink.layout};
}

void ApplyEltwise(Call& call, const Eltwise& function) {
  const MapInput x = ReadForMap(call, 0, call.Shape(0).ndim());
  RunEltwise(function, x, WriteForMap(call, 0));
}

void ApplyEltwiseBackward(Call& call, const Eltwise& function, int saved) {
  const MapInput dy = ReadForMap(call, 0, call.Shape(0).ndim());
  const MapInput kept = ReadForMap(call, saved, call.Shape(0).ndim());
  RunEltwiseBackward(function, dy, kept, WriteForMap(call, 0));
}

bool NeedsGradient(Call& call, int output) {
  if (!call.Wants(output)) return false;
  if (IsFloat(*call.FindOutputType(output))) return true;
  call.Broadcast(output, nullptr, 0);
  return false;
}

void SumGradient(Call& call, int output, const TShape& shape, const MapInput& terms, double scale) {
  const MapInput sums = shape == call.Shape(0) ? terms : Sum(call, output, shape, terms);
  const MapOutput gradient = OpenGradient(call, output);
  if (scale == 1) return RunCopy(sums, gradient);
  RunBinary(BinaryKind::kMul, 0, sums.dtype, sums, Constant(scale, ComputeType(sums.dtype)).input(),
            gradient);
}

void WriteGradient(Call& call, int output, const TShape& shape, const MapInputs& inputs,
                   const MapFunction& map) {
  if (!NeedsGradient(call, output)) return;
  if (shape == call.Shape(0)) return map(inputs, OpenGradient(call, output));
  const MapInput sums = SumOfMap(call, output, shape, inputs, map);
  RunCopy(sums, OpenGradient(call, output));
}

void WritePreluGradients(Call& call, const MapInput& x, const MapInput& slope) {
  const MapInputs inputs = {ReadForMap(call, 0, call.Shape(0).ndim()), x, slope};
  for (const int output : {0, 1}) {
    const auto map = [&](const MapInputs& in, const MapOutput& terms) {
      RunPartial(output == 0 ? PartialKind::kPreluData : PartialKind::kPreluSlope, 0, 0, in[0],
                 in[1], in[2], terms);
    };
    WriteGradient(call, output, inputs[output + 1].layout->shape(), inputs, std::cref(map));
  }
}

}  // namespace dnnl_ops

#include "operator/ops/elementwise/arrays.h"

#include "primitive/binary.h"
#include "primitive/reduce.h"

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

// A later gradient may need the input that this one would overwrite.
InPlace GradientInPlace(const Call& call, int output) {
  return call.Wants(output + 1) ? InPlace::kNo : InPlace::kYes;
}

// Dense, in the order of out_grad, and in a type that sums well.
MapOutput TakeTerms(Call& call) {
  const Layout* layout = call.Keep(call.FormOf(0).Unblocked().For(call.Shape(0)));
  const int dtype = ComputeType(call.dtype());
  return {call.scratch().TakeBytes(layout->Size() * TypeSize(dtype)), dtype, layout};
}

MapInput AsInput(const MapOutput& array) { return {array.data, array.dtype, array.layout}; }

MapInput Sum(Call& call, MapInput terms, const TShape& shape, const TShape& gradient_shape) {
  if (!terms.layout->IsDense() || terms.layout->block() > 1 || IsFloat8(terms.dtype)) {
    const MapOutput dense = TakeTerms(call);
    RunCopy(terms, dense);
    terms = AsInput(dense);
  }
  TShape aligned(terms.layout->shape().ndim() - shape.ndim(), 1);
  for (const dim_t size : shape) aligned.push_back(size);
  // The shapes differ only for a vector.
  const Layout* layout = call.Keep(shape == gradient_shape ? Form::Like(*terms.layout).For(aligned)
                                                           : Layout::Plain(gradient_shape));
  const int dtype = ComputeType(terms.dtype);
  void* sums = call.scratch().TakeBytes(layout->Size() * TypeSize(dtype));
  RunReduceSum(terms.dtype, terms.data, *terms.layout, dtype, sums, aligned);
  return {sums, dtype, layout};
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
  const MapInput sums =
      shape == call.Shape(0) ? terms : Sum(call, terms, shape, *call.FindOutputShape(output));
  const MapOutput gradient = WriteForMap(call, output, GradientInPlace(call, output));
  if (scale == 1) return RunCopy(sums, gradient);
  RunBinary(BinaryKind::kMul, 0, sums.dtype, sums, Constant(scale, ComputeType(sums.dtype)).input(),
            gradient);
}

GradientTerms::GradientTerms(Call& call, int output, const TShape& shape)
    : call_(call),
      output_(output),
      shape_(shape),
      array_(shape == call.Shape(0) ? WriteForMap(call, output, GradientInPlace(call, output))
                                    : TakeTerms(call)) {}

void GradientTerms::Finish() const {
  if (shape_ != call_.Shape(0)) SumGradient(call_, output_, shape_, AsInput(array_));
}

void WritePreluGradients(Call& call, const MapInput& x, const MapInput& slope) {
  const MapInput dy = ReadForMap(call, 0, call.Shape(0).ndim());
  WriteGradient(call, 0, x.layout->shape(), [&](const MapOutput& terms) {
    RunPartial(PartialKind::kPreluData, 0, 0, dy, x, slope, terms);
  });
  WriteGradient(call, 1, slope.layout->shape(), [&](const MapOutput& terms) {
    RunPartial(PartialKind::kPreluSlope, 0, 0, dy, x, slope, terms);
  });
}

}  // namespace dnnl_ops

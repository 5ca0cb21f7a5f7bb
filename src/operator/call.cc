#include "operator/call.h"

#include <chrono>
#include <new>
#include <stdexcept>
#include <utility>

#include "base/error.h"
#include "primitive/reorder.h"
#include "runtime/log.h"

namespace dnnl_ops {

using detail::Array;

namespace {

// Whether the n-th element of each, in plain order, is at the same address.
bool Coincide(const Array& a, const Array& b) {
  if (&a == &b) return true;
  if (a.data() != b.data() || a.dtype() != b.dtype() || a.size() != b.size()) return false;
  if (!a.layout() || !b.layout()) return false;
  return (a.layout()->IsPlain() && b.layout()->IsPlain()) || *a.layout() == *b.layout();
}

std::string Describe(const std::string& name, const Array& array) {
  return array.layout() ? StrCat(name, " ", *array.layout())
                        : StrCat(name, " ", array.shape(), " view of ", array.storage().layout());
}

}  // namespace

void RunOperator(const Op& op, const NodeAttrs& attrs, const OpContext& ctx, List<NDArray> inputs,
                 List<OpReqType> req, List<NDArray> outputs) {
  ForgetKernels();
  bool checked = false;
  try {
    Call call(op, attrs, ctx, inputs, req, outputs);
    op.type_rule(call);
    op.shape_rule(call);
    call.CheckOutputMemory();
    checked = true;
    GetVerbose() > 0 ? call.RunLogged(op) : call.Run(op);
  } catch (const std::runtime_error& error) {
    if (checked) throw;  // Not misuse: it may be a host's own exception, from one of its hooks.
    FailInOperator(op, attrs, error);
  }
}

Call::Call(const Op& op, const NodeAttrs& attrs, const OpContext& ctx, List<NDArray> inputs,
           List<OpReqType> req, List<NDArray> outputs)
    : Node(op, attrs, inputs, req, outputs),
      ctx_(ctx),
      uses_(scratch_.Take<Use>(input_count() + output_count())) {
  for (int i = 0; i < input_count() + output_count(); ++i) {
    uses_[i].copy = nullptr;
    uses_[i].written = false;
  }
  for (int i = 0; i < output_count(); ++i) {
    OutputUse(i).wanted = Requests(i) && OutputArray(i).size() > 0;
  }
}

// Here, so that the version rises even if a kernel fails half way.
Call::~Call() {
  for (int i = 0; i < output_count(); ++i) {
    if (OutputUse(i).written) OutputArray(i).storage().NoteWrite();
  }
}

void Call::CheckOutputMemory() const {
  for (int i = 0; i < output_count(); ++i) {
    if (!Wants(i)) continue;
    const Array& array = OutputArray(i);
    if (!array.IsWritable()) {
      Fail("elements of ", Describe(OutputName(i), array), " may coincide, so it can only be read");
    }
    for (int j = 0; j < i; ++j) {
      if (Wants(j) && array.RangeOverlaps(OutputArray(j)) && ShareElements(array, OutputArray(j))) {
        Fail("outputs ", OutputName(j), " and ", OutputName(i), " overlap in memory");
      }
    }
  }
}

void Call::Run(const Op& op) {
  bool wanted = false;
  for (int i = 0; i < output_count(); ++i) wanted |= Wants(i);
  if (!wanted) return;
  bool empty = false;
  for (int i = 0; i < input_count(); ++i) empty |= Size(i) == 0;

  if (!empty) {
    op.run(*this);
  } else if (op.run_on_empty) {
    op.run_on_empty(*this);
  } else {
    for (int i = 0; i < output_count(); ++i) Broadcast(i, nullptr, 0);
  }
  // Last, because these outputs may overlap inputs.
  for (int i = 0; i < output_count(); ++i) {
    const Use& use = OutputUse(i);
    if (use.copy) OutputArray(i).Scatter(use.copy, *use.copy_layout, Adds(i));
  }
}

void Call::RunLogged(const Op& op) {
  const auto start = std::chrono::steady_clock::now();
  Run(op);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  std::string line = StrCat(Title(op, attrs()), " ", TypeName(dtype()), ": ");
  std::string notes;
  for (int i = 0; i < input_count(); ++i) {
    line += (i > 0 ? ", " : "") + Describe(InputName(i), InputArray(i));
    if (InputUse(i).copy) notes += "; reordered " + InputName(i);
  }
  const char* separator = " -> ";
  for (int i = 0; i < output_count(); ++i) {
    if (!Requests(i)) continue;
    line += std::exchange(separator, ", ") + Describe(OutputName(i), OutputArray(i));
    if (OutputUse(i).copy) notes += (Adds(i) ? "; added to " : "; reordered ") + OutputName(i);
  }
  separator = "; ran ";
  for (const std::string& kernel : LastKernels()) line += std::exchange(separator, ", ") + kernel;
  if (weights_input_ >= 0) {
    const std::string name = InputName(weights_input_);
    if (reordered_weights_.had_to_fill()) notes += "; reordered " + name;
    if (packs_.had_to_fill()) notes += "; packed " + name;
    if (!keeps_packs_ && !ctx_.is_train) {
      notes += "; no pack of " + name + " is kept, since writes to it could go unseen";
    }
  }
  Log(StrCat(line, notes, "; ", time.count(), " us"));
}

Form Call::CommonForm() const {
  const auto counts = [&](int input) { return Shape(input).ndim() == Shape(0).ndim(); };
  Form common = Form::Plain();
  for (int i = 0; i < input_count() && common.is_plain(); ++i) {
    if (counts(i)) common = FormOf(i);
  }
  const Layout* output = Wants(0) ? OutputArray(0).layout() : nullptr;
  if (!output || common.Matches(*output) || CanRelabel(0)) return common;
  for (int i = 0; i < input_count(); ++i) {
    if (counts(i) && FormOf(i).Matches(*output)) return FormOf(i);
  }
  return common;
}

const Layout* Call::Keep(const Layout& layout) {
  return new (scratch_.Take<Layout>(1)) Layout(layout);
}

// One full block of channels is channels-last too, and whoever asked for that expects no block.
const Layout* Call::AsSeenIn(Form form, const Layout& layout) {
  return layout.block() == form.block() ? &layout : Keep(form.For(layout.shape()));
}

void Call::MakeCopy(Use& use, const Array& array, Form form) {
  use.copy_layout = Keep(form.For(array.shape()));
  use.copy = scratch_.TakeBytes(use.copy_layout->Span() * array.storage().element_bytes());
}

Source Call::ReadCopy(int input, Form form) {
  Use& use = InputUse(input);
  if (!use.copy || !form.Matches(*use.copy_layout)) {
    MakeCopy(use, InputArray(input), form);
    InputArray(input).Gather(use.copy, *use.copy_layout);
  }
  return {use.copy, use.copy_layout};
}

Source Call::ReadWithLayout(int input, Form form) {
  const Layout* own = LayoutOf(input);
  if (own && form.Matches(*own)) return {InputArray(input).data(), AsSeenIn(form, *own)};
  return ReadCopy(input, form);
}

void Call::ReadInto(int input, void* dst, const Layout& layout, bool accumulate) {
  const Array& array = InputArray(input);
  // A Sink is an input's own memory only where every element is already in its place.
  if (dst != array.data()) array.Gather(dst, layout, accumulate);
}

Weights Call::ReadWeights(int input, Form form, int reading) {
  const Array& array = InputArray(input);
  weights_input_ = input;
  keeps_packs_ = !ctx_.is_train && array.storage().CanKeepPacks();
  if (!keeps_packs_) return {Read(input, form), nullptr};
  packs_.Open(array, reading);
  if (array.layout() && form.Matches(*array.layout())) return {array.data(), &packs_};

  PackFormat format;

  format.bytes = array.size() * array.storage().element_bytes();
  reordered_weights_.Open(array, reading);
  const auto reorder = [&](void* copy) { array.Gather(copy, form.For(array.shape())); };
  return {reordered_weights_.Get(format, reorder), &packs_};
}

bool Call::CollidesWithInput(const Array& array, InPlace in_place) const {
  for (int i = 0; i < input_count(); ++i) {
    const Array& input = InputArray(i);
    if (array.RangeOverlaps(input) && (in_place == InPlace::kNo || !Coincide(array, input))) {
      return true;
    }
  }
  return false;
}

bool Call::CanRelabel(int output) const {
  const Array& array = OutputArray(output);
  return !keeps_layouts_ && !Adds(output) && array.storage().CanRelabel() &&
         !CollidesWithInput(array, InPlace::kNo);
}

Form Call::OutputForm(int output, Form preferred) const {
  const Layout* own = OutputArray(output).layout();
  return !own || preferred.Matches(*own) || CanRelabel(output) ? preferred : Form::Like(*own);
}

Sink Call::Open(int output, Form form, InPlace in_place, bool can_add) {
  const Array& array = OutputArray(output);
  Use& use = OutputUse(output);
  use.written = true;
  const Layout* own = array.layout();
  if (own && form.Matches(*own)) {
    if ((can_add || !Adds(output)) && !CollidesWithInput(array, in_place)) {
      return {array.data(), AsSeenIn(form, *own), Adds(output)};
    }
  } else if (CanRelabel(output)) {
    const Layout layout = form.For(array.shape());
    if (layout.IsDense()) {
      array.storage().Relabel(layout);
      return {array.data(), array.layout(), false};
    }
  }
  MakeCopy(use, array, form);
  return {use.copy, use.copy_layout, false};
}

void Call::WriteFrom(int output, const void* src, const Layout& layout) {
  const Sink sink = WriteOrAdd(output, OutputForm(output, Form::Plain()));
  RunReorder(OutputArray(output).dtype(), src, layout, sink.data, *sink.layout, sink.accumulate);
}

void Call::Broadcast(int output, const void* values, int axis) {
  if (!Wants(output)) return;
  const TShape& shape = OutputArray(output).shape();
  TShape strides(shape.ndim(), 0);
  if (values) strides[axis] = 1;
  static constexpr int64_t kZeroOfAnyType = 0;
  WriteFrom(output, values ? values : &kZeroOfAnyType, Layout::Strided(shape, strides));
}

}  // namespace dnnl_ops
